#!/bin/sh
# User-data names /usr/local/bin/rkeboot, where no package may own a file.
link=/usr/local/bin/rkeboot
if [ "$(readlink "$link")" != /usr/bin/rkeboot ] && ! ln -s /usr/bin/rkeboot "$link" 2>/dev/null; then
	echo "rkeboot: $link is taken or read-only, so user-data that names it does not run this package's program" >&2
fi
