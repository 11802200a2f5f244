/*
 * How XDP hands a packet over to tc: to the replication step, or on its way to a qdisc.
 *
 * XDP writes the packet's values to a slot of a ring, and a ticket for that slot over the packet's
 * Ethernet header. The ticket's EtherType keeps GRO and VLAN untagging off the frame. The ticket
 * holds a secret that never leaves the machine, so a frame from the wire cannot claim a slot.
 */
#pragma once

/* The generated C defines it, if the program has stages. */
#ifdef HP_CARRIED_BYTES
#define HP_CARRIED_WORDS (HP_CARRIED_BYTES / 8)
#else
#define HP_CARRIED_WORDS 0
#endif

#define HP_SLOTS 4096

struct hp_ticket {
	__u64 secret;
	__u32 serial;
	__u16 ethertype;
} __attribute__((packed));

/* Or else a slot's state is the serial number of the ticket that is out for it. */
enum { HP_SLOT_FREE, HP_SLOT_BUSY, HP_SERIAL_MARK = 1 << 30 };

struct hp_slot {
	__u32 state;
	__u32 port;		  /* that the packet came in by or, if it is finished, leaves by */
	struct hp_ticket covered; /* the packet's own bytes */
	__u8 is_finished;
	__u64 words[HP_CARRIED_WORDS];
} __attribute__((aligned(64)));

struct hp_slot hp_slots[HP_SLOTS];
__u32 hp_last_serial __attribute__((aligned(64)));

HP_INLINE struct hp_slot *hp_slot_of(__u32 serial)
{
	__u64 index = serial;

	/* Not volatile, so that a run of stores works the address out once. */
	asm("%0 &= %1" : "+r"(index) : "i"(HP_SLOTS - 1));
	return &hp_slots[index];
}

/*
 * Returns the serial number of a slot of zeros, or 0. A packet that still has a ticket for the slot
 * has been dropped or overtaken on its way to tc, and is counted here.
 */
__attribute__((noinline)) int hp_claim_slot(void)
{
	struct hp_slot *slot;
	__u32 serial, state;

	if (hp_is_probe())
		return 0;
	serial = __sync_fetch_and_add(&hp_last_serial, 1) % HP_SERIAL_MARK | HP_SERIAL_MARK;
	slot = hp_slot_of(serial);
	state = __sync_lock_test_and_set(&slot->state, HP_SLOT_BUSY);
	if (state == HP_SLOT_BUSY)
		return 0;
	if (state != HP_SLOT_FREE)
		hp_count_outcome(HP_HAND_OVER_FAILED, 0);
	for (int word = 0; word < HP_CARRIED_WORDS; word++)
		((volatile __u64 *)slot->words)[word] = 0;
	return serial;
}

HP_INLINE void hp_free_slot(struct hp_slot *slot)
{
	__sync_lock_test_and_set(&slot->state, HP_SLOT_FREE);
}

#define HP_HAND_OVER(bits)                                                           \
	HP_INLINE void hp_hand_over##bits(__u32 serial, int offset, __u##bits value) \
	{                                                                            \
		*(__u##bits *)((__u8 *)hp_slot_of(serial)->words + offset) = value;  \
	}

HP_HAND_OVER(8)
HP_HAND_OVER(16)
HP_HAND_OVER(32)
HP_HAND_OVER(64)

/* Returns whether the packet now has its ticket. */
HP_INLINE int hp_issue_ticket(struct xdp_md *ctx, __u32 serial, __u32 port, int is_finished)
{
	struct hp_ticket *ticket = (void *)(long)ctx->data;
	struct hp_slot *slot = hp_slot_of(serial);

	if (!serial)
		return 0;
	slot->port = port;
	slot->is_finished = is_finished;
	if (hp_lacks((__u8 *)ticket, sizeof(*ticket), hp_packet_end(ctx))) {
		hp_free_slot(slot);
		return 0;
	}
	slot->covered = *ticket;
	*ticket = (struct hp_ticket){ hp_secret(), serial, hp_swap16(HP_TICKET_ETHERTYPE) };
	__sync_lock_test_and_set(&slot->state, serial);
	return 1;
}

/* Whether the frame has a ticket from this very copy of the program. */
HP_INLINE int hp_read_ticket(struct __sk_buff *skb, struct hp_ticket *ticket)
{
	return !bpf_skb_load_bytes(skb, 0, ticket, sizeof(*ticket)) &&
	       ticket->ethertype == hp_swap16(HP_TICKET_ETHERTYPE) && ticket->secret == hp_secret();
}

/* Returns the ticket's slot, for the caller to free, or NULL. A ticket is good only once. */
HP_INLINE struct hp_slot *hp_redeem_ticket(const struct hp_ticket *ticket)
{
	__u32 serial = ticket->serial;
	struct hp_slot *slot = hp_slot_of(serial);

	return __sync_val_compare_and_swap(&slot->state, serial, HP_SLOT_BUSY) == serial ? slot :
											   NULL;
}
