package vmimages

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// StoreEnv names the environment variable that moves the store.
const StoreEnv = "SANDFLEET_IMAGE_STORE"

// storeFormat is the version of the records that are written. Format 1 is still
// read: its images all have Python, and none keeps its owners.
const storeFormat = 2

// ErrNotInstalled is wrapped by the error for a name that the store lacks.
var ErrNotInstalled = errors.New("not installed")

// A name becomes a file name and a token of a NATS subject.
var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// Store holds one user's images. Any number of processes may use it at once.
//
//	names/NAME.json   a record: the image that NAME stands for
//	derived/KEY/      a finished, immutable folder: an OCI layout, a layer, a disk
//	work/KEY/         the same, while it is made; work/KEY.lock guards it
type Store struct {
	// Progress, if set, is told what slow steps are doing.
	Progress io.Writer

	dir string
}

// record is the stored form of an Image.
type record struct {
	Format   int      `json:"format"`
	ID       string   `json:"id"`
	Source   string   `json:"source"`
	Manifest Manifest `json:"manifest"`
	// KeepsOwners is as in Image.
	KeepsOwners bool `json:"keeps_owners,omitempty"`
	// Recipe fingerprints the inputs of a build.
	Recipe string `json:"recipe,omitempty"`
}

// OpenStore opens the folder that StoreEnv names, or else sandfleet/images
// under the user's data folder. It creates nothing until something is stored.
func OpenStore() (*Store, error) {
	dir := os.Getenv(StoreEnv)
	if dir == "" {
		data := os.Getenv("XDG_DATA_HOME")
		if data == "" {
			home, err := os.UserHomeDir()
			if err != nil {
				return nil, fmt.Errorf("find the image store: %w; set %s", err, StoreEnv)
			}
			data = filepath.Join(home, ".local", "share")
		}
		dir = filepath.Join(data, "sandfleet", "images")
	}
	dir, err := filepath.Abs(dir)
	return &Store{dir: dir}, err
}

// Dir returns the store's folder.
func (s *Store) Dir() string { return s.dir }

// Get returns the image installed under name.
func (s *Store) Get(name string) (Image, error) {
	rec, err := s.read(name)
	if err != nil {
		return Image{}, err
	}
	return rec.image(name), nil
}

// List returns every installed image, in order of name.
func (s *Store) List() ([]Image, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, "names"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var images []Image
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			image, err := s.Get(name)
			if err != nil {
				return nil, err
			}
			images = append(images, image)
		}
	}
	return images, nil
}

func checkName(name string) error {
	if !namePattern.MatchString(name) || len(name) > 63 {
		return fmt.Errorf("image name %q must be 1 to 63 lower-case letters, digits, - or _, and start with a letter or digit", name)
	}
	if name == "host" {
		return errors.New(`the image name "host" stands for the host's own interpreters: choose another`)
	}
	return nil
}

func (s *Store) recordPath(name string) string {
	return filepath.Join(s.dir, "names", name+".json")
}

func (s *Store) read(name string) (record, error) {
	var rec record
	if err := checkName(name); err != nil {
		return rec, err
	}
	data, err := os.ReadFile(s.recordPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		fix := "`sandfleet image import` installs one, and `sandfleet image list` shows what is there"
		if _, ok := presets[name]; ok {
			fix = "run `sandfleet image build " + name + "`"
		}
		return rec, fmt.Errorf("image %q is %w in %s: %s", name, ErrNotInstalled, s.dir, fix)
	}
	if err != nil {
		return rec, err
	}
	if err := json.Unmarshal(data, &rec); err != nil {
		return rec, fmt.Errorf("%s is damaged; install the image again: %w", s.recordPath(name), err)
	}
	if rec.Format < 1 || rec.Format > storeFormat {
		return rec, fmt.Errorf("image %q is stored in format %d and this release reads formats 1 to %d: upgrade sandfleet", name, rec.Format, storeFormat)
	}
	return rec, nil
}

// write points name at rec in one step.
func (s *Store) write(name string, rec record) error {
	rec.Format = storeFormat
	data, err := json.MarshalIndent(rec, "", "  ")
	if err != nil {
		return err
	}
	path := s.recordPath(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), name+".*.new")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(append(data, '\n'))
	if err := errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (r record) image(name string) Image {
	if len(r.Manifest.Preload) == 0 {
		r.Manifest.Preload = nil
	}
	if len(r.Manifest.Env) == 0 {
		r.Manifest.Env = nil
	}
	digest := fingerprint(r.ID, r.Manifest)
	if r.KeepsOwners { // the same layers then give another tree
		digest = fingerprint(lastLayerKey(r.ID), r.Manifest)
	}
	return Image{Name: name, Digest: digest, ID: r.ID, Source: r.Source, Manifest: r.Manifest, KeepsOwners: r.KeepsOwners}
}

// fingerprint hashes plain data: strings, and slices, maps and structs of them.
func fingerprint(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // such values always encode
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}
