package window

import (
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/durable"
	"agent-sidecar/session/model"
)

const (
	cacheFormat = 1
	// cacheLife is how long a provider's list, or its silence, is believed.
	cacheLife = 24 * time.Hour
)

// A Cache is a folder of what servers have reported, with a file for each origin.
// It can be lost at no harm, so a file that cannot be read or written counts as none.
type Cache string

// NewCache returns the cache in the user's state folder.
func NewCache(state string) Cache { return Cache(filepath.Join(state, "windows")) }

type cached struct {
	Format int                `json:"format"`
	Report model.WindowReport `json:"report"`
	At     time.Time          `json:"at"`
}

// Load returns the last report for an origin, and whether it is recent.
func (c Cache) Load(origin string) (_ model.WindowReport, recent bool) {
	var entry cached
	data, err := os.ReadFile(c.file(origin))
	if err != nil || json.Unmarshal(data, &entry) != nil || entry.Format != cacheFormat || !entry.Report.Valid() {
		return model.WindowReport{}, false
	}
	return entry.Report, time.Since(entry.At).Abs() < cacheLife
}

func (c Cache) store(origin string, report model.WindowReport) {
	if data, err := json.Marshal(cached{cacheFormat, report, time.Now()}); err == nil && os.MkdirAll(string(c), 0o700) == nil {
		_ = durable.WriteCache(c.file(origin), data)
	}
}

func (c Cache) file(origin string) string { return filepath.Join(string(c), origin+".json") }
