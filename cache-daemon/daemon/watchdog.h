/*
 * A hung daemon must not leave stale tables forwarding. So it keeps putting off a timer whose
 * signal is SIGKILL: if it stops doing so, the kernel ends it, which detaches its programs. That
 * also works on a stopped process, and needs no clock on the packet's path.
 */
#pragma once

/* 0 turns the timer off. */
void watchdog_set(int milliseconds);
void watchdog_feed(void);

/* Tell systemd, if it started us. */
void notify_manager(const char *state);
