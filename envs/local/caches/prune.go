package caches

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	limitVariable = "AGENT_SIDECAR_CACHE_LIMIT_MB"
	defaultLimit  = "20000"
	pruneInterval = 10 * time.Minute

	projectPrefix = "v1-" // the version of a project's folder
	trashPrefix   = "trash-"
	// prunedName holds the limit that was last applied. Its time says when.
	prunedName = "pruned"
	// sizeName holds the size of a project's folder, unless that has been used since.
	sizeName = "size"
)

// sizeLimit returns how many bytes the caches of all projects may take together.
func sizeLimit(v variables) (int64, error) {
	megabytes, err := strconv.ParseUint(strings.TrimSpace(cmp.Or(v[limitVariable], defaultLimit)), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is %q, which is not a number of megabytes", limitVariable, v[limitVariable])
	}
	return int64(megabytes) * 1e6, nil
}

// prune deletes the caches of the projects that were used longest ago, until the rest fit the limit.
func prune(root *folder, limit int64) {
	applied := strconv.FormatInt(limit, 10)
	if text, info := root.read(prunedName); text == applied && time.Since(info.ModTime()).Abs() < pruneInterval {
		return
	}
	alone, err := root.lock(prunedName+".lock", unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return
	}
	defer alone.Close()

	type project struct {
		name       string
		size, used int64
	}
	var projects []project
	var total int64
	for _, entry := range root.entries() {
		if name := entry.Name(); strings.HasPrefix(name, trashPrefix) {
			root.removeAll(name)
		} else if strings.HasPrefix(name, projectPrefix) {
			size, used := measure(root, name)
			projects, total = append(projects, project{name, size, used}), total+size
		}
	}
	slices.SortFunc(projects, func(a, b project) int { return cmp.Compare(a.used, b.used) })
	for _, p := range projects {
		// A folder is renamed first, so that no tool ever finds half of it.
		if trash := trashPrefix + rand.Text(); total > limit && renameIfIdle(root, p.name, trash) {
			root.removeAll(trash)
			total -= p.size
		}
	}
	if total <= limit {
		_ = root.write(prunedName, applied)
	}
}

// measure returns the bytes that a project's folder takes, and when it was last used.
func measure(root *folder, name string) (size, used int64) {
	project, err := root.enter(name)
	if err != nil {
		return 0, 0
	}
	defer project.Close()
	lock, _ := project.stat(lockName)
	used = lock.Mtim.Nano()
	if text, info := project.read(sizeName); info != nil && info.ModTime().UnixNano() > used {
		size, _ = strconv.ParseInt(text, 10, 64)
		return size, used
	}
	began := time.Now()
	project.walk(func(parent *folder, entry fs.DirEntry) {
		const blockSize = 512
		stat, _ := parent.stat(entry.Name())
		size += stat.Blocks * blockSize
	})
	_ = project.replace(sizeName, strings.NewReader(strconv.FormatInt(size, 10)), 0o644, began)
	return size, used
}

func renameIfIdle(root *folder, name, newName string) bool {
	entrance, err := root.lock(lockName, unix.LOCK_EX)
	if err != nil {
		return false
	}
	defer entrance.Close()
	project, err := root.enter(name)
	if err != nil {
		return false
	}
	defer project.Close()
	idle, err := project.lock(lockName, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return false
	}
	defer idle.Close()
	return unix.Renameat(root.fd(), name, root.fd(), newName) == nil
}
