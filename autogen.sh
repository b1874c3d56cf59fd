#!/bin/sh
# Makes ./configure in a git checkout. Release tarballs already have it.
set -e
cd "$(dirname "$0")"
exec autoreconf --install
