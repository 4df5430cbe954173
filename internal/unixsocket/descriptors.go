package unixsocket

import "syscall"

// ControlFor returns room for the control data of a message that brings so many open files.
func ControlFor(files int) []byte { return make([]byte, syscall.CmsgSpace(4*files)) }

// Descriptors returns the open files that the control data of a message has brought. The caller closes them.
func Descriptors(control []byte) (all []int) {
	messages, _ := syscall.ParseSocketControlMessage(control) // the kernel wrote it
	for _, message := range messages {
		fds, _ := syscall.ParseUnixRights(&message) // other kinds have none
		all = append(all, fds...)
	}
	return all
}
