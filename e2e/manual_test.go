package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```")
	prose := func(page string) string { return code.ReplaceAllString(testrig.ReadFile(t, page), "") }
	link, heading, unspoken := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	anchors := func(page string) (all []string) {
		for _, match := range heading.FindAllStringSubmatch(prose(page), -1) {
			all = append(all, strings.ReplaceAll(unspoken.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
		}
		return all
	}
	docs, _ := filepath.Glob("../docs/*.md")
	require.NotEmpty(t, docs)
	for _, page := range append(docs, "../README.md", "../CHANGELOG.md", "../editors/vscode/README.md", "../editors/neovim/README.md") {
		for _, match := range link.FindAllStringSubmatch(prose(page), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page) && match[2] != "" {
				assert.Contains(t, anchors(target), match[2], "%s links to %s", page, target)
			}
		}
	}
	for _, page := range docs {
		assert.Contains(t, prose("../README.md"), "(docs/"+filepath.Base(page), "the README lists every page")
	}
}

func TestTheManualListsEveryTool(t *testing.T) {
	descriptions, _ := filepath.Glob("../session/tool/*.md")
	require.NotEmpty(t, descriptions)
	for _, file := range descriptions {
		assert.Contains(t, testrig.ReadFile(t, "../docs/tools.md"), "`"+strings.TrimSuffix(filepath.Base(file), ".md")+"`")
	}
}
