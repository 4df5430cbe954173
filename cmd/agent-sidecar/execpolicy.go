package main

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"agent-sidecar/session/policy"
)

func execpolicyCommand() *cobra.Command {
	var (
		files          []string
		byName, pretty bool
	)
	check := &cobra.Command{
		Use:     "check --rules FILE -- ARGV...",
		Short:   "Print the rules that match a command, as JSON",
		Long:    "Print the rules that match a command, as JSON. The command is compared word for word: a shell script is not split.",
		Example: "  agent-sidecar execpolicy check --rules team.rules -- git push origin main",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, argv []string) error {
			rules, err := policy.Load(files...)
			if err != nil {
				return err
			}
			report, err := json.Marshal(newPolicyReport(rules.Match(argv, byName)), jsontext.Multiline(pretty), jsontext.AllowInvalidUTF8(true))
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", report)
			return err
		},
	}
	check.Flags().SetInterspersed(false)
	check.Flags().StringArrayVarP(&files, "rules", "r", nil, "a .rules `FILE`; may be repeated")
	check.Flags().BoolVar(&byName, "resolve-host-executables", false, "let an absolute program match the rules for its name")
	check.Flags().BoolVar(&pretty, "pretty", false, "indent the JSON")
	_ = check.MarkFlagRequired("rules")

	cmd := &cobra.Command{Use: "execpolicy", Short: "Try .rules files on a command"}
	cmd.AddCommand(check)
	return cmd
}

type policyReport struct {
	MatchedRules []map[string]policy.Match `json:"matchedRules"`
	Decision     policy.Decision           `json:"decision,omitzero"`
}

func newPolicyReport(matches []policy.Match) (report policyReport) {
	for _, match := range matches {
		report.MatchedRules = append(report.MatchedRules, map[string]policy.Match{"prefixRuleMatch": match})
		report.Decision = max(report.Decision, match.Decision)
	}
	return report
}
