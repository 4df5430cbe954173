package config

import "agent-sidecar/internal/tomlfile"

// approvalSwitches are the kinds of question that Codex can turn off one by one.
// The last three are never asked here, whatever they say.
type approvalSwitches struct {
	Sandbox      bool `toml:"sandbox_approval"`
	Rules        bool `toml:"rules"`
	Elicitations bool `toml:"mcp_elicitations"`
	Skills       bool `toml:"skill_approval"`
	Permissions  bool `toml:"request_permissions"`
}

func (c *Config) readApprovalPolicy(file *tomlfile.File) error {
	key := file.At("approval_policy")
	switch {
	case !key.Present():
		return nil
	case key.IsTable():
		c.ApprovalPolicy = "on-request"
		return checkAsksAsOnRequest(key)
	case key.Text() == "on-failure":
		c.ApprovalPolicy = "on-request"
		c.Warnings = append(c.Warnings, key.Errorf(`"on-failure" is treated as "on-request"`).Error())
		return nil
	}
	if err := key.Fits(""); err != nil {
		return err
	}
	c.ApprovalPolicy = key.Text()
	return key.OneOf("untrusted", "on-request", "never")
}

// checkAsksAsOnRequest accepts the one table that a policy of ours equals. With
// every question off it is still not "never", which can mean full access.
func checkAsksAsOnRequest(policy *tomlfile.Key) error {
	var forms struct {
		Granular approvalSwitches `toml:"granular"`
		Reject   approvalSwitches `toml:"reject"` // the older one, where true turns a question off
	}
	if err := policy.Fits(forms); err != nil {
		return err
	}
	if len(policy.Children()) != 1 {
		return policy.Errorf("needs exactly one of granular and reject")
	}
	form := policy.Children()[0]
	for _, question := range []*tomlfile.Key{form.At("sandbox_approval"), form.At("rules")} {
		if asked := (question.Text() == "true") == (form.Name() == "granular"); !asked {
			return question.Errorf(`this turns off one kind of question, which is not supported; ` +
				`write approval_policy = "on-request" to be asked, or "never" to have all that needs asking refused`)
		}
	}
	return nil
}
