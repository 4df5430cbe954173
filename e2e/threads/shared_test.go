package threads

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/unixsocket"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/share"
	"agent-sidecar/session/model/scripted"
)

// lasting starts an editor whose turns outlive it.
func lasting(t *testing.T, set *stage.Stage) *editortest.Editor {
	return editortest.JoinWith(t, set, func(options *client.Options) { options.StayBehind = true })
}

func sharing(t *testing.T, set *stage.Stage) *editortest.Editor {
	return editortest.JoinWith(t, set, func(options *client.Options) { options.Share = true })
}

// withDesktop sets a stage whose notifications go to a file, a line each.
func withDesktop(t *testing.T, config string) (_ *stage.Stage, notifications func() string) {
	script := "#!/bin/sh\necho \"$@\" >> \"$(dirname \"$0\")/shown\"\n"
	bin := testrig.Dir(t, map[string]string{"shown": ""})
	for _, name := range []string{"notify-send", "osascript"} {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte(script), 0o700))
	}
	set := editortest.SetStage(t, stage.Plan{Config: config, Files: stage.Files{"a": "saved\n"}, Env: []string{"PATH=" + bin + ":" + os.Getenv("PATH")}})
	return set, func() string { return testrig.ReadFile(t, bin+"/shown") }
}

func socketsOf(set *stage.Stage) []string {
	sockets, _ := filepath.Glob(set.Home + "/sidecars/*")
	return sockets
}

func awaitExit(t *testing.T, ed *editortest.Editor) {
	select {
	case <-ed.Client.Exited():
	case <-testrig.Context(t).Done():
		require.Fail(t, "the sidecar stays although it has no work")
	}
}

func inTerminal(script string) scripted.Reply {
	return scripted.Use("exec_command", map[string]any{"cmd": script, "tty": true, "yield_time_ms": 250})
}

func TestATurnOutlivesItsEditorAndIsFinishedFromAnother(t *testing.T) {
	set, notifications := withDesktop(t, asked)
	first := lasting(t, set)
	first.Edit("a", "unsaved in the first\n")
	read := scripted.Use("read_file", map[string]any{"path": "a"})
	set.Model.Play(shell("touch granted"), inTerminal("cat > typed"), shell("touch asked"), read, shell("touch granted"), done())
	first.Prompt("the <b>title")
	first.NextApproval().Answer(thread.Answer{Decision: thread.AcceptForThread})
	first.NextApproval().Accept()
	require.Equal(t, "touch asked", first.NextApproval().Command)
	first.Quit()
	require.True(t, first.Client.Stayed())
	testrig.Eventually(t, "a notification", func() bool { return strings.Contains(notifications(), "Waits for your approval") })
	assert.Contains(t, notifications(), "attach "+first.ThreadID)
	assert.NoFileExists(t, set.Path("asked"), "leaving is no answer")

	second := lasting(t, set)
	listed := editortest.Call(second, wire.ThreadList, wire.ThreadListParams{}).Threads
	require.Len(t, listed, 1)
	assert.Equal(t, thread.Presence{Activity: thread.Asking}, listed[0].Presence)
	snapshot := second.Resume(first.ThreadID[:6])
	assert.NotEmpty(t, snapshot.ActiveTurnID)
	assert.Len(t, editortest.Call(second, wire.TerminalList, second.Thread()).Terminals, 1)
	second.NextApproval().Accept()
	turn := second.End() // it would fail on a question that the grant has settled
	assert.Equal(t, thread.Completed, turn.Status)
	assert.FileExists(t, set.Path("asked"))
	assert.NotContains(t, second.LastRequest().Text(), "unsaved in the first")
	assert.Equal(t, editortest.Call(second, wire.ThreadRead, wire.ThreadReadParams{ThreadID: second.ThreadID}).Turns[0].Items, turn.Items)

	editortest.Call(second, wire.ThreadClose, second.Thread())
	awaitExit(t, first)
	assert.Equal(t, 1, strings.Count(notifications(), "\n"))
	assert.Empty(t, second.Resume(first.ThreadID).ActiveTurnID, "it opens in the second's own sidecar")
}

func TestASidecarThatStayedBehindTellsOfTheEndAndExits(t *testing.T) {
	set, notifications := withDesktop(t, unasked)
	ed, hold := lasting(t, set), make(chan struct{})
	set.Model.Play(scripted.Reply{Text: []string{"done"}, Hold: hold})
	ed.Prompt("go")
	ed.Crash()
	directory := share.NewDirectory(set.Home)
	testrig.Eventually(t, "it has noticed", func() bool {
		return directory.Presence(t.Context())[ed.ThreadID] == thread.Presence{Activity: thread.Working}
	})
	close(hold)
	awaitExit(t, ed)
	assert.Contains(t, notifications(), "go Has finished.")
	assert.Empty(t, socketsOf(set))
}

func TestWithNothingToDoOrWithoutAskingASidecarEndsWithItsEditor(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: unasked})
	idle := lasting(t, set)
	idle.Turn("go", done())
	idle.Quit()
	assert.False(t, idle.Client.Stayed())

	owner, guest := sharing(t, set), sharing(t, set)
	set.Model.Play(stalled("half"))
	owner.Prompt("go")
	guest.Resume(owner.ThreadID)
	testrig.Eventually(t, "the model has used its reply", func() bool { return set.Model.Remaining() == 0 })
	owner.Quit()
	assert.False(t, owner.Client.Stayed())
	guest.Await(editortest.Heard[thread.Stale](nil))
	assert.Equal(t, thread.Interrupted, guest.End().Status)
	guest.Resume(owner.ThreadID)

	plain := editortest.Join(t, set, nil)
	_, err := editortest.Try(plain, wire.ThreadResume, guest.Thread())
	assert.Equal(t, thread.Locked, kindOf(t, err))
	plain.Turn("mine", done())
	_, err = editortest.Try(guest, wire.ThreadResume, plain.Thread())
	assert.Equal(t, thread.Locked, kindOf(t, err))
}

func TestTheFirstAnswerWinsAndClosingLeavesTheThreadToTheOthers(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: asked})
	owner, guest := sharing(t, set), sharing(t, set)
	guest.Turn("a thread of its own, whose requests have the same ids", done())
	own := guest.ThreadID
	set.Model.Play(shell("touch one"), shell("touch two"), done())
	owner.Prompt("go")
	owner.NextApproval()
	assert.Equal(t, 1, guest.Resume(owner.ThreadID).OtherClients)
	guest.NextApproval().Accept()
	owner.Await(editortest.Heard[thread.ApprovalResolved](nil))

	second := owner.NextApproval()
	editortest.Call(guest, wire.ThreadClose, guest.Thread())
	second.Decline()
	assert.Equal(t, thread.Completed, owner.End().Status)
	assert.FileExists(t, set.Path("one"))
	assert.NoFileExists(t, set.Path("two"))
	assert.Empty(t, editortest.Events[thread.Stale](guest))
	guest.ThreadID = own
	guest.Turn("still works", done())
}

func TestEachClientsUnsavedTextAndTerminalsAreItsOwn(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: unasked, Files: stage.Files{"a": "a\n", "b": "b\n", "c": "c\n"}})
	owner, guest := sharing(t, set), sharing(t, set)
	owner.Edit("a", "a of the owner\n")
	owner.Turn("go", inTerminal("echo first; cat"), done())
	guest.Edit("b", "b of the guest\n")
	guest.Resume(owner.ThreadID)
	guest.Edit("c", "c of the guest\n")
	var patch strings.Builder
	for name, text := range map[string]string{"a": "a of the owner", "b": "b of the guest", "c": "c of the guest"} {
		fmt.Fprintf(&patch, "*** Update File: %s\n@@\n-%s\n+patched\n", name, text)
	}
	guest.Turn("patch", editortest.Patch("", patch.String()), done())
	assert.Equal(t, []string{"patched\n", "patched\n", "patched\n"}, []string{owner.Buffer("a"), guest.Buffer("b"), guest.Buffer("c")})
	assert.Equal(t, "b\n", guest.Read("b"))

	terminal := wire.TerminalParams{ThreadID: owner.ThreadID, TerminalID: 1}
	seen := func(ed *editortest.Editor) (text string) {
		for _, output := range editortest.Events[thread.TerminalOutput](ed) {
			text += string(output.Data)
		}
		return text
	}
	editortest.Call(owner, wire.TerminalAttach, terminal)
	editortest.Call(guest, wire.TerminalAttach, terminal)
	editortest.Call(guest, wire.TerminalDetach, terminal)
	editortest.Call(guest, wire.TerminalWrite, wire.TerminalWriteParams{TerminalParams: terminal, Data: []byte("x")})
	testrig.Eventually(t, "the echo", func() bool { return strings.HasSuffix(seen(owner), "x") })
	assert.Equal(t, "first\r\nx", seen(owner))
	assert.NotContains(t, seen(guest), "x")
}

func TestARewindOrADeletionByAnotherClientMakesAViewStale(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: unasked})
	owner, guest := sharing(t, set), sharing(t, set)
	turn := owner.Turn("go", done())
	guest.Resume(owner.ThreadID)
	editortest.Call(guest, wire.ThreadRewind, wire.ThreadRewindParams{ThreadID: guest.ThreadID, ItemID: turn.Items[0].ID})
	owner.Await(editortest.Heard[thread.Stale](nil))
	assert.Empty(t, editortest.Events[thread.Stale](guest))

	editortest.Call(owner, wire.ThreadDelete, owner.Thread())
	guest.Await(editortest.Heard[thread.Stale](nil))
	_, err := editortest.Try(guest, wire.ThreadResume, guest.Thread())
	assert.Equal(t, thread.NotFound, kindOf(t, err))
}

func TestAClientThatStopsReadingHoldsUpNoOther(t *testing.T) {
	for _, slow := range []string{"owner", "guest"} {
		set := editortest.SetStage(t, stage.Plan{Config: asked})
		editors := []*editortest.Editor{sharing(t, set), sharing(t, set)}
		editors[0].Turn("go", done())
		editors[1].Resume(editors[0].ThreadID)
		if slow == "guest" {
			editors[0], editors[1] = editors[1], editors[0]
		}
		stuck, other := editors[0], editors[1]
		resume := stuck.StopReading()
		other.AcceptAll()
		long := scripted.Say(strings.SplitAfter(strings.Repeat(strings.Repeat("x", 32<<10)+" ", 64), " ")...)
		turn := other.Turn("much", shell("touch f"), long)
		resume()
		stuck.Follow(wire.TurnResult{TurnID: turn.TurnID})
		stuck.Await(editortest.Heard(func(e thread.TurnCompleted) bool { return e.TurnID == turn.TurnID }))
		assert.Equal(t, turn, stuck.State().Turn(), slow)
	}
}

func TestAGuestIsToldWhenTheOwnerIsKilled(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: asked})
	owner, guest := lasting(t, set), sharing(t, set)
	set.Model.Play(shell("touch f"))
	owner.Prompt("go")
	owner.NextApproval()
	guest.Resume(owner.ThreadID)
	question := guest.NextApproval()
	owner.Kill()
	guest.Await(editortest.Heard[thread.Stale](nil))
	question.Accept()
	assert.Equal(t, thread.Interrupted, guest.Resume(guest.ThreadID).Turns[0].Status)
	assert.NoFileExists(t, set.Path("f"))
	editortest.Call(guest, wire.ThreadList, wire.ThreadListParams{})
	assert.Len(t, socketsOf(set), 1, "the dead one's socket has gone")
}

func TestASidecarWithAnotherProtocolIsRefusedByName(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: unasked})
	holder, guest := editortest.Join(t, set, nil), sharing(t, set)
	holder.Turn("go", done())
	listener, err := unixsocket.Listen(set.Home + "/sidecars/other.sock")
	require.NoError(t, err)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		stream, err := listener.Accept()
		if !assert.NoError(t, err) {
			return
		}
		conn, routes := rpc.NewConn(rpc.Headers(stream, stream), rpc.Options{}), &rpc.Routes{}
		rpc.Handle(routes, share.Describe, func(context.Context, struct{}) (share.Peer, error) {
			return share.Peer{Pid: 77, Version: "9.9", AgentProtocol: 9, Threads: map[string]thread.Presence{holder.ThreadID: {}}}, nil
		})
		conn.Start(routes)
		_ = conn.Wait()
	})
	_, err = editortest.Try(guest, wire.ThreadResume, holder.Thread())
	assert.Equal(t, thread.Locked, kindOf(t, err))
	assert.ErrorContains(t, err, "agent-sidecar 9.9 (process 77), whose protocol differs")
}

func TestTheSocketIsForItsOwnerOnly(t *testing.T) {
	ed := sharing(t, editortest.SetStage(t, stage.Plan{}))
	sockets := socketsOf(ed.Stage)
	require.Len(t, sockets, 1)
	for _, path := range []string{sockets[0], filepath.Dir(sockets[0])} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
	}
}

func TestABackgroundRunIsListedFollowedAndStopped(t *testing.T) {
	set, _ := withDesktop(t, asked)
	ed := sharing(t, set)
	background := func(prompt string) (id string) {
		output, err := command(t, ed, "run", "--background", prompt)
		require.NoError(t, err, output)
		id, _, _ = strings.Cut(output, "\n")
		testrig.Eventually(t, "it waits", func() bool {
			listed, _ := command(t, ed, "threads")
			return strings.HasPrefix(listed, id) && strings.Contains(listed, "waiting  "+prompt)
		})
		return id
	}
	set.Model.Play(shell("touch f"), scripted.Say("the answer"))
	id := background("first")

	// None of these may answer a question that is not theirs.
	output, err := command(t, ed, "run", "--resume", id, "--approve", "all", "more")
	require.ErrorContains(t, err, "exit status 1", output)
	_, err = command(t, ed, "diff")
	require.NoError(t, err)
	assert.NoFileExists(t, set.Path("f"))

	followed := make(chan string)
	go func() {
		output, err := command(t, ed, "attach")
		assert.NoError(t, err)
		followed <- output
	}()
	ed.Resume(id)
	ed.NextApproval().Accept()
	assert.Contains(t, <-followed, "the answer")
	assert.FileExists(t, set.Path("f"))
	editortest.Call(ed, wire.ThreadClose, ed.Thread())

	set.Model.Play(shell("touch g"))
	id = background("second")
	pid := ownerOf(t, set, id)
	output, err = command(t, ed, "threads", "stop", id[:8])
	require.NoError(t, err, output)
	assert.Equal(t, id+" has stopped.\n", output)
	testrig.AwaitDeath(t, pid)
	assert.Equal(t, thread.Interrupted, ed.Resume(id).Turns[0].Status)
	assert.NoFileExists(t, set.Path("g"))
}

func ownerOf(t *testing.T, set *stage.Stage, threadID string) (pid int) {
	_, err := fmt.Sscanf(testrig.ReadFile(t, filepath.Join(set.Home, "threads", threadID, "owner")), "process %d", &pid)
	require.NoError(t, err)
	return pid
}
