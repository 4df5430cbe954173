package session

import "time"

// patience is how long a step waits for news that it can do without.
type patience struct {
	// slack is how much later than usual an answer may come.
	slack time.Duration
	// limit holds for a machine that is alive, but slow to answer.
	limit time.Duration
	// first holds, once in a turn, for a primary machine whose instructions are not known yet.
	first time.Duration
}

var usualPatience = patience{slack: 25 * time.Millisecond, limit: time.Second, first: 2 * time.Second}
