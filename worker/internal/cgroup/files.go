package cgroup

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// These bypass package os, which would register each file with the poller.

func open(path string, mode int) (int, error) {
	fd, err := unix.Open(path, mode|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

func write(path, value string) error {
	fd, err := open(path, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for {
		// Setting a memory limit gives up when any signal is pending.
		_, err := unix.Write(fd, []byte(value))
		if err == nil {
			return nil
		}
		if err != unix.EINTR {
			return &fs.PathError{Op: "write " + value + " to", Path: path, Err: err}
		}
	}
}

// counter is a file that stays open, since jobs wait for it to be read and opening it takes longer than that.
type counter struct {
	fd     int
	opened bool
}

func (c *counter) open(path string, mode int) (err error) {
	if !c.opened {
		c.fd, err = open(path, mode)
		c.opened = err == nil
	}
	return err
}

// read is number. It uses the open file, if there is one.
func (c *counter) read(path, key string) (int64, error) {
	if !c.opened {
		return number(path, key)
	}
	return numberAt(c.fd, path, key)
}

func (c *counter) close() {
	if c.opened {
		unix.Close(c.fd)
		c.opened = false
	}
}

// number reads the value on a file's line for key, or with no key its only value.
func number(path, key string) (int64, error) {
	fd, err := open(path, unix.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	return numberAt(fd, path, key)
}

func numberAt(fd int, path, key string) (int64, error) {
	var buffer [4096]byte
	n, err := unix.Pread(fd, buffer[:], 0)
	if err != nil {
		return 0, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	if key != "" {
		key += " "
	}
	for line := range strings.Lines(string(buffer[:n])) {
		if value, found := strings.CutPrefix(line, key); found {
			return strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		}
	}
	return 0, fmt.Errorf("%s has no %q line", path, key)
}
