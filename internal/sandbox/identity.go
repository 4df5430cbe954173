package sandbox

// A FileID tells a file from one that has taken its place. It is zero for none.
type FileID struct {
	Device, Inode uint64
	Born          int64 // in Unix nanoseconds; zero if the disk does not say
}
