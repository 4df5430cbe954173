package keeper

import "slices"

// Members returns the live processes of a job, as seen from outside its keeper.
func Members(keeper int, job uint32, leader int) []int {
	pids := slices.DeleteFunc(children(keeper), func(child int) bool {
		found := ownerUnder(keeper, child)
		return found != owner{job: job} && found != owner{session: leader}
	})
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children(pids[i])...)
	}
	return pids
}
