package tree

// events are missing on macOS, where FSEvents needs cgo and kqueue a descriptor for each file.
type events struct{}

func newEvents() *events { return nil }

func (*events) watch(*folder, int) (replaced bool) { return false }
func (*events) watchIgnored(*folder, int, string)  {}
func (*events) unwatch(*folder)                    {}
func (*events) revisit(*folder)                    {}
func (*events) drain() (complete bool)             { return false }
func (*events) writesTo(*folder, string) writes    { return uncounted }
func (*events) failed() bool                       { return false }
func (*events) close()                             {}
