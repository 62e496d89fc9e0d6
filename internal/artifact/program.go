package artifact

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// unpacked is a verified program asset.
type unpacked struct {
	file    *os.File // the program, open for reading
	digest  string
	support []supportFile
}

// supportFile is one of the tarball's small files.
type supportFile struct {
	name string // under the prefix
	mode fs.FileMode
	data []byte
}

func (r *Release) programOf(ctx context.Context, c *catalog) (Asset, error) {
	asset, err := c.asset(ctx, r.programAsset(), Program)
	if !errors.Is(err, errNotHeld) {
		return asset, err
	}
	problem := "does not hold " + asset.Name
	if asset.SHA256 == "" {
		problem = fmt.Sprintf("has a %s that does not list %s", distro.SumsAsset(r.Arch), asset.Name)
	}
	return asset, unverified("%s %s", c, problem).
		Fixf("put %s's own files for %s there, or set distribution if the source holds the other one", r.Layout.Distro, r.Arch)
}

// learnVersion unpacks the program to a nameless file, if only it can tell the
// source's version. Staging later takes the program from there.
func (r *Release) learnVersion(ctx context.Context, out *report.Output, c *catalog) error {
	if !c.version.IsZero() {
		return nil
	}
	return r.unpackAside(ctx, out, c)
}

func (r *Release) unpackAside(ctx context.Context, out *report.Output, c *catalog) error {
	if c.program != nil {
		return nil
	}
	file, err := scratchFile(os.TempDir())
	if r.installs() { // where the program will go there is room, and programs can run
		if near, nearErr := scratchFile(r.Root.Path(r.Root.Nearest(r.Layout.Bin("")))); nearErr == nil {
			_ = file.Close()
			file, err = near, nil
		}
	}
	if err != nil {
		return err
	}
	c.program, err = r.unpack(ctx, out, c, file, inheritedFile)
	return err
}

// unpack writes the program to file and closes that. Once the asset is
// verified, the program is run under the given name to tell its version.
func (r *Release) unpack(ctx context.Context, out *report.Output, c *catalog, file *os.File, name string) (*unpacked, error) {
	defer file.Close()
	asset, err := r.programOf(ctx, c)
	if err != nil {
		return nil, err
	}
	s, err := openStream(ctx, out, c, asset)
	if err != nil {
		return nil, err
	}
	defer s.close()
	u := &unpacked{digest: asset.SHA256}
	if r.Layout.Distro.Tarball {
		err = s.feed(ctx, func(tarball io.Reader) error { return u.extract(ctx, tarball, r.Layout.Distro, file) })
	} else if s.Size > maxProgramSize {
		err = s.unusable(tooLarge(maxProgramSize))
	} else {
		s.rest = limited(s.rest, maxProgramSize)
		err = s.copyTo(ctx, writeBehind(file))
	}
	if err != nil {
		return nil, err
	}
	if u.file, err = reopen(file); err != nil { // no file can run while it is open for writing
		return nil, err
	}
	if !r.installs() {
		name = ""
	}
	if err := r.checkProgram(ctx, c, u.file, name); err != nil {
		_ = u.file.Close()
		return nil, s.unusable(err)
	}
	return u, nil
}

func (r *Release) checkProgram(ctx context.Context, c *catalog, file *os.File, name string) error {
	if err := checkArch(file, r.Arch); err != nil {
		return err
	}
	version, err := identify(ctx, file, name, r.Version)
	switch {
	case err != nil:
		return err
	case version.Distro != r.Layout.Distro:
		return fmt.Errorf("it is %s, not a release of %s", version, r.Layout.Distro)
	case version != r.Version && !r.Version.IsZero():
		return fmt.Errorf("it is %s, not the wanted %s", version, r.Version)
	}
	c.version = version
	return nil
}

// extract writes the tarball's program to file, and keeps its other files.
func (u *unpacked) extract(ctx context.Context, tarball io.Reader, d *distro.Distro, file *os.File) error {
	plain, err := decompress(tarball)
	if err != nil {
		return err
	}
	defer plain.Close()
	archive, program := tar.NewReader(plain), path.Join("bin", d.Name)
	support := limited(archive, maxSupportSize)
	u.digest = ""
	for range maxEntries {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) && u.digest == "" {
			return fmt.Errorf("it holds no %s", program)
		} else if err != nil {
			return unlessEOF(err)
		}
		switch name := path.Clean(header.Name); {
		case !filepath.IsLocal(name):
			err = fmt.Errorf("its entry %q leads out of the prefix", header.Name)
		case header.Typeflag == tar.TypeDir, header.Typeflag == tar.TypeXGlobalHeader:
		case header.Typeflag != tar.TypeReg:
			err = fmt.Errorf("its entry %q is a link or a device", header.Name)
		case name == ".":
			err = errors.New("it holds a file in the place of the prefix itself")
		case name != program:
			var data []byte
			data, err = io.ReadAll(support)
			u.support = append(u.support, supportFile{name, fs.FileMode(header.Mode) & 0o755, data})
		case u.digest != "":
			err = fmt.Errorf("it holds %s twice", program)
		case header.Size > maxProgramSize:
			err = tooLarge(maxProgramSize)
		default:
			u.digest, err = pump(ctx, writeBehind(file), archive)
		}
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("it has more than %d entries", maxEntries)
}

// place returns where the file goes and its content there, by the rules of
// upstream's installer for a prefix other than the default.
func (f supportFile) place(layout distro.Layout) (name string, data []byte) {
	name = path.Join(layout.Prefix, f.name)
	if isUnit := path.Ext(name) == ".service"; isUnit {
		name = path.Join(layout.UnitDir(), path.Base(name))
	} else if !strings.HasSuffix(name, "-uninstall.sh") {
		return name, f.data
	}
	for line := range bytes.Lines(f.data) {
		data = append(data, bytes.Replace(line, []byte(distro.DefaultPrefix), []byte(layout.Prefix), 1)...)
	}
	return name, data
}
