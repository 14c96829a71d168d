#!/bin/sh
# Forwards each FAN event of a database node to every tnsgate host, over SSH.
#
# On each database node:
#   - copy this file, executable, into <Grid home>/racg/usrco. Keep nothing else of it there,
#     because Clusterware runs every program in that directory;
#   - list the proxy hosts in /etc/tnsgate/fan_hosts, one a line: user@host or ssh://user@host:port;
#   - put a private key without a passphrase in /etc/tnsgate/fan_key, readable by the Grid user
#     alone, and the proxy hosts' keys in that user's known_hosts.
#
# On each proxy host, in the authorized_keys of a user who may reach the agent's socket:
#   restrict,command="tnsgate fan --ssh --config /etc/tnsgate/tnsgate.toml" ssh-ed25519 AAAA...
#
# Failures go to syslog, tagged tnsgate-fan.
set -fu

# Clusterware gives a callout hardly any environment.
PATH=${PATH:+$PATH:}/usr/bin:/bin
hosts=${TNSGATE_FAN_HOSTS:-/etc/tnsgate/fan_hosts}
key=${TNSGATE_FAN_KEY:-/etc/tnsgate/fan_key}

complain() {
    logger -t tnsgate-fan -p daemon.err -- "$1"
}

forward() {
    answer=$(ssh -n -T -i "$key" -o IdentitiesOnly=yes -o BatchMode=yes -o ConnectTimeout=3 \
        -o ServerAliveInterval=2 -o ServerAliveCountMax=3 -- "$1" "$event" 2>&1) && return
    complain "$1 did not take the event ($event): $answer"
    return 1
}

# The timestamp is in this node's zone, which the proxy host may not share.
event=
zone=timezone=$(date +%z)
# shellcheck disable=SC2048 # one argument may hold several words
for word in $*; do
    case $word in
    [Tt][Ii][Mm][Ee][Zz][Oo][Nn][Ee]=*[[:alnum:]]*) zone=$word ;;
    [Tt][Ii][Mm][Ee][Zz][Oo][Nn][Ee]=*) ;;
    *) event="$event$word " ;;
    esac
done
event=$event$zone

# Side by side, so that a dead host delays no other.
forwards=
# shellcheck disable=SC2013 # a destination is one word
for host in $(sed 's/#.*//' "$hosts" | tr -d '\r'); do
    forward "$host" &
    forwards="$forwards $!"
done
if [ -z "$forwards" ]; then
    complain "$hosts is unreadable or names no host, so the event ($event) went nowhere"
    exit 1
fi

status=0
for pid in $forwards; do
    wait "$pid" || status=1
done
exit $status
