package layer

import (
	"archive/tar"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// folder is a step of the trail. It gets its time back once its files have been made.
type folder struct {
	name string
	time time.Time
	// passesOn is set unless the folder is known to have no default ACL for its new files.
	passesOn bool
}

// confine makes top the working folder, unless that is already beneath it. On the host it also becomes the thread's root.
func (a *applier) confine(top *os.File) error {
	if a.top == top {
		return nil
	}
	if err := a.leave(); err != nil {
		return err
	}
	if err := unix.Fchdir(int(top.Fd())); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	if a.root != nil {
		if err := unix.Chroot("."); err != nil {
			return os.NewSyscallError("chroot", err)
		}
	}
	info, err := top.Stat()
	if err == nil {
		a.top, a.trail = top, []folder{{"", info.ModTime(), true}}
	}
	return err
}

// leave goes back to the top, and gives each folder on the way its time.
func (a *applier) leave() error {
	if a.top == nil {
		return nil
	}
	if err := a.goTo(nil); err != nil {
		return err
	}
	return a.stamp()
}

// goTo changes the working folder a step at a time, so that no path is too long and no link is followed.
func (a *applier) goTo(names []string) error {
	shared := 0
	for shared < len(names) && shared+1 < len(a.trail) && a.trail[shared+1].name == names[shared] {
		shared++
	}
	for len(a.trail) > shared+1 {
		if err := cmp.Or(a.stamp(), unix.Chdir("..")); err != nil {
			return err
		}
		a.trail = a.trail[:len(a.trail)-1]
	}
	for i := shared; i < len(names); i++ {
		if err := a.enter(names[i]); errors.Is(err, unix.ENOTDIR) {
			return refuse(path.Join(names[:i+1]...), "has files in the snapshot, but is no folder")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// enter makes the folder if it is missing.
func (a *applier) enter(name string) error {
	info, err := os.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		root, _ := a.outside(0)
		if err = cmp.Or(os.Mkdir(name, 0o755), a.own(name, root, root)); err == nil {
			info, err = os.Lstat(name)
		}
	}
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return unix.ENOTDIR
	}
	a.trail = append(a.trail, folder{name, info.ModTime(), true})
	return unix.Chdir(name)
}

// replace is enter, and first removes anything else of that name.
func (a *applier) replace(name string) error {
	err := a.enter(name)
	if errors.Is(err, unix.ENOTDIR) {
		if err = os.Remove(name); err == nil {
			err = a.enter(name)
		}
	}
	return err
}

// stamp sets the time of the working folder. Setting it needlessly would copy it up from the image.
func (a *applier) stamp() error {
	wanted := a.trail[len(a.trail)-1].time
	if info, err := os.Lstat("."); err != nil || info.ModTime().Equal(wanted) {
		return err
	}
	return setTime(".", wanted)
}

func (a *applier) makeFolder(h *tar.Header, names []string) error {
	err := a.goTo(names[:max(len(names)-1, 0)])
	if err == nil && len(names) > 0 {
		err = a.replace(names[len(names)-1])
	}
	if err != nil {
		return err
	}
	last := &a.trail[len(a.trail)-1]
	_, last.passesOn = h.PAXRecords[xattrRecord+defaultACL]
	last.time = h.ModTime
	return a.describe(".", h)
}

// empty hides what the image has in the working folder.
func (a *applier) empty(marker *tar.Header) error {
	if a.last == nil || a.last.Typeflag != tar.TypeDir || path.Join("/", a.last.Name) != path.Dir(path.Join("/", marker.Name)) {
		return refuse(marker.Name, "does not come straight after its folder")
	}
	if len(a.trail) > 1 {
		// A folder that is made anew is opaque, where one that is only emptied holds whiteouts.
		_, names, _ := a.locate(a.last.Name)
		if err := a.goTo(names[:len(names)-1]); err != nil {
			return err
		}
		if err := os.RemoveAll(names[len(names)-1]); err != nil {
			return err
		}
		return a.makeFolder(a.last, names)
	}
	files, err := os.ReadDir(".")
	for _, file := range files {
		if err == nil && !isMount(file.Name()) {
			err = os.RemoveAll(file.Name())
		}
	}
	return err
}

func isMount(name string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func (a *applier) clearWay(point MountPoint) error {
	names, file := strings.Split(strings.Trim(point.Path, "/"), "/"), ""
	if point.File {
		names, file = names[:len(names)-1], names[len(names)-1]
	}
	for _, name := range names {
		if err := a.replace(name); err != nil {
			return err
		}
	}
	if info, err := os.Lstat(file); point.File && (err != nil || !info.Mode().IsRegular()) {
		if err := a.makeFile(&tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, ModTime: time.Unix(0, 0)}, file, nil); err != nil {
			return err
		}
	}
	return a.leave()
}
