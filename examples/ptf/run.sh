#!/bin/bash
# Tests forwarder.p4 with PTF: sudo hairpin bmv2 ./run.sh
set -euo pipefail
cd "$(dirname "$0")"

# The veths get a network namespace of their own, and go with it.
[ "${1-}" = inside ] || exec unshare --net ./run.sh inside
ip link set lo up
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
for port in 0 1 2; do
    ip link add "port$port" up type veth peer name "tester$port"
    ip link set "tester$port" up
done

mkdir -p build
p4c --target bmv2 --arch v1model -o build forwarder.p4
simple_switch --name forwarder -i 0@port0 -i 1@port1 -i 2@port2 build/forwarder.json &
switch=$!
trap 'kill $switch; wait' EXIT
until simple_switch_CLI </dev/null &>/dev/null; do
    kill -0 $switch
    sleep 0.1
done

ptf --test-dir . --log-file build/ptf.log -i 0@tester0 -i 1@tester1 -i 2@tester2
