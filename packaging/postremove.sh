#!/bin/sh
# This also runs in an upgrade, after which the link still leads somewhere.
link=/usr/local/bin/rkeboot
if [ "$(readlink "$link")" = /usr/bin/rkeboot ] && [ ! -e "$link" ]; then
	rm -f "$link"
fi
