package sandbox

import (
	"slices"

	"github.com/go-json-experiment/json"
)

// A Stored is an unresolved Profile as JSON keeps it. Its zero value is the strictest.
type Stored struct{ Profile Profile }

type storedFields struct {
	Unconfined bool    `json:"unconfined"`
	Profile    Profile `json:"profile"`
}

// MarshalJSON implements [json.Marshaler].
func (s Stored) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedFields{s.Profile.disabled, s.Profile}, json.OmitZeroStructFields(true))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Stored) UnmarshalJSON(data []byte) error {
	var fields storedFields
	err := json.Unmarshal(data, &fields, json.RejectUnknownMembers(true)) // an unknown one may hide something
	s.Profile, s.Profile.disabled = fields.Profile, fields.Unconfined
	return err
}

// Reserved returns what has been passed to [Reserve], for another process that confines commands in our place.
func Reserved() []string {
	own.Lock()
	defer own.Unlock()
	return slices.Clone(own.paths)
}

// FollowedVariables does the same for [FollowVariables].
func FollowedVariables() map[string]string {
	if variables := shellVariables.Load(); variables != nil {
		return *variables
	}
	return nil
}
