package caches

// passThrough opens a folder on the way to another, even one that cannot be listed.
const passThrough = forListing | openForSearch

const openForSearch = 0x40000000 // O_EXEC, which with O_DIRECTORY is O_SEARCH
