package thread

// A Budget bounds a turn. Zero means no bound.
type Budget struct {
	Steps  int `json:"steps,omitzero"`  // model requests
	Tokens int `json:"tokens,omitzero"` // in and out, summed over those
}

// A Cause is a reason for a turn's failure that a program may want to act on.
type Cause string

// The causes. Any other failure has none.
const (
	OutputLimit  Cause = "outputLimit"  // the model ran out of output tokens
	ModelRefused Cause = "modelRefused" // the model, or its provider's filter, would not answer
	BudgetSpent  Cause = "budgetSpent"
	Stuck        Cause = "stuck" // the model kept repeating a call that fails
)
