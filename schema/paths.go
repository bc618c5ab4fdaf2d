package schema

import (
	"cmp"
	"path"
	"strings"
)

// checkRelative admits a path or glob that names something beneath the home folder.
func checkRelative(field, name string) *Error {
	if err := checkText(field, name, maxPathBytes); err != nil {
		return err
	}
	if strings.HasPrefix(name, "/") {
		return invalid(field, "is %s; make it relative to the home folder, /home/user", quote(name))
	}
	last := ""
	for last = range strings.SplitSeq(name, "/") {
		if last == ".." {
			return invalid(field, "is %s; keep it inside the home folder, with no ..", quote(name))
		}
		if len(last) > maxFileNameBytes {
			return invalid(field, "is %s; shorten each name in it to %d bytes at most", quote(name), maxFileNameBytes)
		}
	}
	if last == "" || last == "." {
		return invalid(field, "is %s; it must end in a file's name", quote(name))
	}
	return nil
}

func checkFilesAt(list string, files []InputFile, ownFile string) *Error {
	if err := checkCount(list, "files", len(files)); err != nil || len(files) == 0 {
		return err
	}
	owners := map[string]string{ownFile: "the program's own file, " + ownFile}
	for i, f := range files {
		field := index(list, i)
		if err := checkRelative(field+".path", f.Path); err != nil {
			return err
		}
		if f.Text != "" && len(f.Bytes) > 0 {
			return invalid(field+".base64", "is set along with text for %s; keep one of them", quote(f.Path))
		}
		if _, valid := f.Perm(); f.Mode != "" && !valid {
			return invalid(field+".mode", `is %s; use permissions in octal from "0000" to "0777", such as "0755"`, quote(f.Mode))
		}
		name := path.Clean(f.Path)
		if owner, taken := owners[name]; taken {
			return invalid(field+".path", "is %s, the same as %s; rename it", quote(f.Path), owner)
		}
		owners[name] = field
	}
	for i, f := range files {
		name := path.Clean(f.Path)
		for end := range len(name) {
			if name[end] != '/' {
				continue
			}
			if owner, taken := owners[name[:end]]; taken {
				return invalid(index(list, i)+".path", "is %s, which needs a folder in the place of %s; rename one of them", quote(f.Path), owner)
			}
		}
	}
	return nil
}

func checkAbsolute(list string, paths []string) *Error {
	err := checkCount(list, list, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		if err = checkText(index(list, i), paths[i], maxPathBytes); err == nil && !path.IsAbs(paths[i]) {
			return invalid(index(list, i), "is %s; begin it with /, or use collect for the home folder", quote(paths[i]))
		}
	}
	return err
}

func checkGlobs(globs []string) *Error {
	err := checkCount("collect", "collect", len(globs))
	for i := 0; i < len(globs) && err == nil; i++ {
		field := index("collect", i)
		err = cmp.Or(checkRelative(field, globs[i]), checkGlob(field, globs[i]))
	}
	return err
}

func checkGlob(field, glob string) *Error {
	// Each group of alternatives, and each **, multiplies the work of matching.
	const most = 4
	if strings.Count(glob, "{") > most || strings.Count(glob, "**") > most {
		return invalid(field, "is %s; use at most %d each of {...} and ** in one glob", quote(glob), most)
	}
	if _, err := path.Match(glob, ""); err != nil || !bracesPair(glob) {
		return invalid(field, "is %s, which is no valid glob; close each [ and {, or escape it with a backslash", quote(glob))
	}
	return nil
}

func bracesPair(glob string) bool {
	depth, inClass := 0, false
	for i := 0; i < len(glob) && depth >= 0; i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			depth++
		case c == '}':
			depth--
		}
	}
	return depth == 0
}
