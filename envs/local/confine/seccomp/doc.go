// Package seccomp builds and loads Linux's system call filters.
package seccomp
