package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// stdinHasProducer tells a shell's pipeline from a stdin that was merely left open. In a
// pipeline, the pipe is written by a process that is not one of our ancestors.
func stdinHasProducer() bool {
	if info, err := os.Stdin.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return false
	}
	pipe, err := os.Readlink("/proc/self/fd/0")
	if err != nil {
		return true // there is no telling, and waiting loses no data
	}
	var ancestors []int
	for pid := os.Getpid(); pid > 0; pid = parentOf(pid) {
		ancestors = append(ancestors, pid)
	}
	processes, _ := os.ReadDir("/proc")
	return slices.ContainsFunc(processes, func(process fs.DirEntry) bool {
		pid, err := strconv.Atoi(process.Name())
		return err == nil && !slices.Contains(ancestors, pid) && mayWrite(pid, pipe)
	})
}

func mayWrite(pid int, pipe string) bool {
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	files, err := os.ReadDir(dir)
	if err != nil {
		// Another user's files are hidden, as under sudo, but a pipeline shares a process group.
		group, err := syscall.Getpgid(pid)
		return err == nil && group == syscall.Getpgrp()
	}
	return slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		if target, _ := os.Readlink(filepath.Join(dir, file.Name())); target != pipe {
			return false
		}
		info, err := file.Info()
		return err == nil && info.Mode()&0o200 != 0 // the link has the mode that the file was opened in
	})
}

// parentOf returns 0 if there is none to be seen.
func parentOf(pid int) (parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	_, _ = fmt.Sscan(rest, &parent)
	return parent
}
