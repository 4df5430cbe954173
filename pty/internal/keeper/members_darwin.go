package keeper

// Members returns nothing, since macOS has no /proc in which to look at a job's processes.
func Members(int, uint32, int) []int { return nil }
