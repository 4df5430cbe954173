// Package seccomp builds Linux's system call filters.
package seccomp
