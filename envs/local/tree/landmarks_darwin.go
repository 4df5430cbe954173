package tree

func (*events) queued() (size int, known bool) { return 0, false }
