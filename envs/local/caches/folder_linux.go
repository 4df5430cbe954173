package caches

import "golang.org/x/sys/unix"

// passThrough opens a folder on the way to another, even one that cannot be listed.
const passThrough = forListing | unix.O_PATH
