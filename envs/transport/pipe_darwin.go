package transport

import "os"

// widen has nothing to do: macOS sizes its pipes by itself.
func widen(*os.File) {}
