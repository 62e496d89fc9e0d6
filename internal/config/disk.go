package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"github.com/rkeboot/rkeboot/internal/host"
)

// seedDisk is a kind of disk on which a hypervisor hands over user-data.
type seedDisk struct{ label, userData string }

var (
	configDrive = seedDisk{"config-2", "openstack/latest/user_data"}
	noCloud     = seedDisk{"cidata", "user-data"}
)

// document reads the disk without mounting it. FAT spells labels in capitals.
func (s seedDisk) document(root host.Root) (Document, error) {
	for _, device := range root.List("/dev/disk/by-label", s.label, strings.ToUpper(s.label)) {
		data, err := readFromDisk(root.Path(device), s.userData)
		if host.IsAbsent(err) { // a config drive need not hold user-data
			continue
		}
		parts, err := partsOf(device, data, err)
		if err != nil {
			return Document{}, err
		}
		// Only cloud-init can render a template, and its copy is read before this.
		if root.Exists(instanceDir) {
			parts = slices.DeleteFunc(parts, func(p part) bool { return p.template })
		}
		return extract(device, parts)
	}
	return Document{}, errNoDocument
}

func readFromDisk(device, name string) (data []byte, err error) {
	defer func() { // the library trusts the offsets that it reads
		if fault := recover(); fault != nil {
			err = fmt.Errorf("its file system is damaged: %v", fault)
		}
	}()
	disk, err := os.Open(device)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	files, err := openFileSystem(disk)
	if err != nil {
		return nil, err
	}
	if name, err = findFile(files, name); err != nil {
		return nil, err
	}
	content, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return readLimited(content)
}

func openFileSystem(disk *os.File) (fs.FS, error) {
	size, err := disk.Seek(0, io.SeekEnd) // a block device has no size in its inode
	if err != nil {
		return nil, err
	}
	storage := file.New(disk, true)
	if files, err := iso9660.Read(storage, size, 0, 0); err == nil {
		return files, nil
	}
	if files, err := fat32.Read(storage, size, 0, 0); err == nil {
		return files, nil
	}
	if files, err := fat16.Read(storage, size, 0, 0); err == nil {
		return files, nil
	}
	if files, err := fat12.Read(storage, size, 0, 0); err == nil {
		return files, nil
	}
	return nil, errors.New("it holds neither ISO 9660 nor FAT")
}

// findFile spells name as the disk does. It also tells an absent file from an
// unreadable one, which the library's errors do not.
func findFile(files fs.FS, name string) (string, error) {
	found := "."
	for element := range strings.SplitSeq(name, "/") {
		entries, err := fs.ReadDir(files, found)
		if err != nil {
			return "", err
		}
		i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), element) })
		if i < 0 {
			return "", fs.ErrNotExist
		}
		found = path.Join(found, entries[i].Name())
	}
	return found, nil
}
