package secret

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

// edit replaces text in a file as the edit_file tool does.
func edit(m *Masker, file, old, replacement string) (string, error) {
	view := m.View(file, old+replacement)
	request := patch.Replacement{Path: ".env", Old: old, New: replacement, All: true, Indivisible: InsidePlaceholder}
	set, err := request.Plan("/p", []machine.File{
		{Path: "/p/.env", Resolved: "/p/.env", Kind: machine.Regular, Data: []byte(view.Text), Size: int64(len(view.Text))},
	})
	if err != nil || len(set) == 0 {
		return file, err
	}
	return m.Restore(view, string(set[0].After.Data))
}

func TestNoEditLeavesAPlaceholderOrLosesASecret(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	applied := 0
	for range 3000 {
		values := []string{fmt.Sprintf("Zq8!m%dN", random.Uint32()), fmt.Sprintf("Vx9&k%dL", random.Uint32())}
		file := "PORT=80\nA_PASS=" + values[0] + "\nURL=db://u:" + values[1] + "@h:5432/abcdef\n"
		m := newMasker(Value{Name: "A_PASS", Text: values[0]}, Value{Name: "URL", Text: values[1]})
		shown := m.Mask(file)
		start := random.IntN(len(shown))
		old := shown[start:min(start+1+random.IntN([]int{2, 40}[random.IntN(2)]), len(shown))]
		slip := random.IntN(len(old))
		replacement := []string{"", "8080", old + old, old[:slip] + old[slip+1:], old[:slip] + "0" + old[slip:], strings.ToUpper(old)}[random.IntN(6)]

		edited, err := edit(m, file, old, replacement)
		if err != nil {
			continue
		}
		applied++
		require.NotRegexp(t, `(?i)secret|\[|\]`, edited, "%q to %q", old, replacement)
		for _, value := range values {
			if !strings.Contains(old, m.placeholder(value)) {
				require.Contains(t, edited, value, "%q to %q", old, replacement)
			}
		}
	}
	assert.Greater(t, applied, 1000)
}

func TestAMatchInsideAPlaceholderIsIgnored(t *testing.T) {
	m := newMasker(Value{Name: "A", Text: "Known-Value-91"})
	digits := m.placeholder("Known-Value-91")[10:12]
	edited, err := edit(m, "PORT="+digits+"\nA=Known-Value-91\n", digits, "8080")
	require.NoError(t, err)
	assert.Equal(t, "PORT=8080\nA=Known-Value-91\n", edited)
}

func TestADamagedPlaceholderIsRefused(t *testing.T) {
	for _, text := range []string{
		"[secret:68d608080f]", "[secret:68d6080]", "[SECRET:68D6080F]", "[secret: 68d6080f]", "[secret:68d6080f", "secret:68d6080]",
		`\[secret:68d6080f\]`, "<secret:68d6080f>", "[secret:...]", "[secret:xxxxxxxx]", "[secret:]",
	} {
		require.Error(t, RefusePlaceholders("echo A="+text), text)
		_, err := edit(newMasker(), "A=1\n", "1", text)
		require.ErrorContains(t, err, "damaged placeholder", text)
		_, err = edit(newMasker(), "A="+text+"\nB=one\n", "one", "two")
		require.NoError(t, err, "the file's own %s", text)
	}
	for _, code := range []string{"data[secret:end]", "{ [secret: string]: number }", "map[secret:x]", "secret: abcdef12", "grep '[secret:' log"} {
		assert.NoError(t, RefusePlaceholders(code))
	}
}

func TestAnEditCanUseATypedValueThatNeedsQuoting(t *testing.T) {
	for _, line := range []string{"DATABASE_URL=postgres://u:Tr0ub4dor!3@db/x", "DB_PASSWORD=Tr0ub4dor&3", "DB_PASSWORD='a ub4dor'", "API_TOKEN=Ab12ub4dor!xy"} {
		m := newMasker()
		m.Lend("add " + line + " to .env")
		shown := m.RestoreLent(m.Mask(line))
		require.NotContains(t, shown, "ub4dor")
		edited, err := edit(m, "PORT=1\n", "PORT=1", shown)
		require.NoError(t, err)
		assert.Equal(t, line+"\n", edited)
	}
}
