package jobhost

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/echo"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/unixsocket"
)

const (
	// saveDelay is how soon output reaches the disk, where it outlasts the host.
	saveDelay = 5 * time.Second
	// farewell is how long the host of an ended job waits for slow attachments.
	farewell = time.Minute
	// maxNotices bounds the news of files that were taken back. They are set aside all the same.
	maxNotices = 1024
)

// A greeting is the first message on a host's socket. It attaches, asks for the
// handle of the job's localhost, or tells of a file that the user has saved.
type greeting struct {
	Attach    *job.AttachParams `json:"attach,omitzero"`
	Localhost bool              `json:"localhost,omitzero"`
	Saved     machine.Path      `json:"saved,omitzero"`
	Text      []byte            `json:"text,omitempty"`
}

// A host runs one job, and serves whoever attaches to it.
type host struct {
	folder    folder
	process   envs.Process
	localhost *os.File // nil if the job has the machine's
	attached  sync.WaitGroup
	saving    sync.Mutex // orders the writes of save

	mu          sync.Mutex // guards the rest, and the state of every attachment
	changed     sync.Cond
	record      job.Record
	failure     string // why there will be no exit
	output      output
	exitAt      int64       // the offset at which the exit came
	notices     []job.Event // secrets, warnings and takebacks, which every attachment gets
	attachments []*attachment
	saveDue     bool
	echo        echo.Filter
	typist      *attachment // through which a user typed last
	dials       dials
}

func runHost(starter net.Conn, newExecutor func() Executor) {
	localhost, err := receiveHandle(starter)
	if err != nil {
		return
	}
	o, err := transfer.ReadValue[order](starter)
	if err != nil {
		return
	}
	cmd := o.adopt()
	executor := newExecutor()
	defer executor.Close()
	h := &host{
		folder: folder(o.Folder), notices: o.First, dials: newDials(o.Job.Hosts),
		record: job.Record{
			ID: o.Job.ID, ThreadID: o.Job.ThreadID, EnvironmentID: o.Job.EnvironmentID, Line: o.Job.Line,
			Cwd: o.Cwd, TTY: o.TTY, StartedAt: time.Now(), Running: true,
		},
	}
	h.changed.L = &h.mu
	ending, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()

	// A job that could not be found again is not started.
	listener, err := unixsocket.Listen(h.folder.path(socketFile))
	if err == nil {
		err = h.folder.write(recordFile, storedRecord{format, h.record})
	}
	if err == nil && localhost != nil {
		h.localhost, err = executor.Join(o.Profile.Profile, localhost)
	}
	if err == nil {
		h.process, err = executor.Start(ending, cmd, o.Profile.Profile)
	}
	if err != nil {
		_ = os.RemoveAll(string(h.folder))
		_ = transfer.WriteValue(starter, job.Event{Closed: true, Failure: strings.ToValidUTF8(err.Error(), "?")})
		return
	}
	context.AfterFunc(ending, h.stop)

	h.attach(starter, job.AttachParams{})
	go h.accept(listener, executor)
	failure := h.pump()
	h.end(failure, listener)
}

// stop ends the job, and says so in its output, or the model would take that for a crash.
func (h *host) stop() {
	h.update(func() {
		if h.record.Running && !h.record.Stopped {
			h.record.Stopped = true
			h.printLocked(chunk{data: []byte("\r\n[the job was stopped]\r\n")})
		}
	})
	_ = h.process.Terminate(context.Background())
}

func (h *host) accept(listener net.Listener, executor Executor) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(time.Second) // until descriptors are free again
			continue
		}
		go func() {
			first, err := transfer.ReadValue[greeting](conn)
			if err == nil && first.Saved != "" {
				executor.Saved(first.Saved, first.Text)
			} else if err == nil && first.Localhost {
				_ = sendHandle(conn, h.localhost)
			}
			if err != nil || first.Attach == nil || !h.attach(conn, *first.Attach) {
				_ = conn.Close()
			}
		}()
	}
}

// pump reads the job to its end, and never waits for an attachment. It returns why the exit is unknown, if it is.
func (h *host) pump() (failure string) {
	for {
		event, err := h.process.Next(context.Background())
		if errors.Is(err, io.EOF) {
			return ""
		} else if err != nil {
			return strings.ToValidUTF8(err.Error(), "?")
		}
		h.update(func() { h.takeLocked(event) })
	}
}

func (h *host) update(changeLocked func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changeLocked()
	h.changed.Broadcast()
}

func (h *host) takeLocked(event machine.Event) {
	switch {
	case event.Exit != nil:
		event.Exit.Checkpoint = machine.Checkpoint{}  // the starter has the real one
		if h.record.Stopped && event.Exit.Code == 0 { // a tidy shutdown must not pass for finished work
			event.Exit.Code, event.Exit.Signal = 128+int(syscall.SIGTERM), "SIGTERM"
		}
		h.record.Exit, h.exitAt = (*job.Exit)(event.Exit), h.output.size
		go h.save()
	case event.Dial != nil:
		h.dialLocked(*event.Dial)
	case event.Listening != 0:
		h.notices = append(h.notices, job.Event{Listening: event.Listening})
	case event.TakenBack != nil:
		h.takenBackLocked(event.TakenBack)
	case event.Secrets != nil || event.Warning != "":
		h.notices = append(h.notices, noticeOf(event))
	default:
		c := chunk{data: h.echo.Hide(event.Data)}
		if !bytes.Equal(c.data, event.Data) {
			c.echoed, c.typist = bytes.Clone(event.Data), h.typist
		}
		h.printLocked(c)
	}
}

// noticeOf returns an event's secrets and warning, as JSON can carry them.
func noticeOf(event machine.Event) job.Event {
	secrets := slices.DeleteFunc(event.Secrets, func(s machine.Secret) bool { return !utf8.ValidString(s.Name + " " + s.Text) })
	return job.Event{Secrets: secrets, Warning: strings.ToValidUTF8(event.Warning, "?")}
}

// takenBackLocked keeps the news for whoever attaches, now or later.
func (h *host) takenBackLocked(files []machine.Takeback) {
	for i, file := range files {
		files[i].Reason, files[i].Failure = strings.ToValidUTF8(file.Reason, "?"), strings.ToValidUTF8(file.Failure, "?")
	}
	if len(h.notices) < maxNotices {
		h.notices = append(h.notices, job.Event{TakenBack: files})
	}
}

func (h *host) printLocked(c chunk) {
	h.output.add(c)
	if !h.saveDue {
		h.saveDue = true
		time.AfterFunc(saveDelay, func() { h.save() })
	}
}

// save stores the job as it stands, unless it has ended.
func (h *host) save() {
	h.saving.Lock()
	defer h.saving.Unlock()
	h.mu.Lock()
	record := h.record
	h.mu.Unlock()
	if record.Running {
		h.store(record)
	}
}

// store ignores a full disk, which is no reason to end a job. The lock saving must be held.
func (h *host) store(record job.Record) {
	h.mu.Lock()
	output, notices := h.output.stored(), h.notices
	h.saveDue = false
	h.mu.Unlock()
	plain := ansi.Strip(string(output.Data)) // a colour may begin within a secret, as in the output of grep
	for _, notice := range notices {
		output.TakenBack = append(output.TakenBack, notice.TakenBack...)
		for _, secret := range notice.Secrets {
			printed := strings.Contains(plain, secret.Text) || bytes.Contains(output.Data, []byte(secret.Text))
			if printed && !slices.Contains(output.Secrets, secret) {
				output.Secrets = append(output.Secrets, secret)
			}
		}
	}
	_ = h.folder.write(outputFile, output)
	_ = h.folder.write(recordFile, storedRecord{format, record})
}

// end leaves the job on the disk, and only then tells the attachments.
func (h *host) end(failure string, listener net.Listener) {
	h.saving.Lock()
	h.mu.Lock()
	record := h.record
	h.mu.Unlock()
	record.Running, record.EndedAt = false, time.Now()
	h.store(record)
	_ = listener.Close()
	_ = os.Remove(h.folder.path(socketFile))
	h.update(func() {
		h.record, h.failure = record, failure
		for _, a := range h.attachments {
			_ = a.conn.SetWriteDeadline(time.Now().Add(farewell))
		}
	})
	h.saving.Unlock()
	h.attached.Wait()
}
