package tree

import "time"

// birthTime knows nothing on macOS, where cp -p and tar set a file's birth back with its mtime.
func birthTime(int, string) (born time.Time, known bool) { return time.Time{}, false }
