package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Spec is the nodes that the user means to create.
type Spec struct {
	Machine
	Cloud        string // an entry of clouds.yaml
	Nodes        int
	Distribution string
	CNI          string
}

// Machine is how each node is created. Resources go by name or ID.
type Machine struct {
	Region         string
	Project        string // if set, the credentials must be for it
	Flavor         string
	Image          string
	Network        string
	SecurityGroups []string
	Zone           string
	FloatingPool   string
	ConfigDrive    bool
	BootFromVolume bool
	VolumeGiB      int // the root disk if BootFromVolume, else a second disk
}

// validate returns the traffic that the cluster needs.
func (s Spec) validate() (distro.Flows, error) {
	invalid := func(cause, fix string) (distro.Flows, error) {
		return distro.Flows{}, report.Failf(report.Invalid, "%s", cause).Fixf("%s", fix)
	}
	d := distro.Named(s.Distribution)
	switch {
	case s.Flavor == "" || s.Image == "" || s.Network == "":
		return invalid("a flavor, an image and a network are needed", "give --flavor, --image and --network, or --machine-config")
	case s.Nodes < 1 || s.Nodes > maxCount:
		return invalid(fmt.Sprintf("cannot check for %d nodes", s.Nodes), fmt.Sprintf("give --nodes from 1 to %d", maxCount))
	case s.VolumeGiB < 0 || s.VolumeGiB > maxCount || s.BootFromVolume && s.VolumeGiB == 0:
		return invalid(fmt.Sprintf("a volume cannot have %d GiB", s.VolumeGiB), "give --volume-size, or volumeSize in the machine config")
	case d == nil:
		return invalid(fmt.Sprintf("unknown distribution %q", s.Distribution), "give rke2 or k3s")
	}
	flows, known := d.Flows(cmp.Or(s.CNI, d.DefaultCNI))
	if !known {
		return invalid(fmt.Sprintf("unknown CNI %q", s.CNI), "give canal, cilium, calico, flannel or none")
	}
	return flows, nil
}

// maxCount keeps products of counts and sizes far from overflow.
const maxCount = 100_000

// machineConfig is Rancher's OpenstackConfig, which holds integers as strings.
type machineConfig struct {
	Region           string `yaml:"region"`
	TenantID         string `yaml:"tenantId"`
	TenantName       string `yaml:"tenantName"`
	AvailabilityZone string `yaml:"availabilityZone"`
	FlavorID         string `yaml:"flavorId"`
	FlavorName       string `yaml:"flavorName"`
	ImageID          string `yaml:"imageId"`
	ImageName        string `yaml:"imageName"`
	NetID            string `yaml:"netId"`
	NetName          string `yaml:"netName"`
	SecGroups        string `yaml:"secGroups"`
	FloatingIPPool   string `yaml:"floatingipPool"`
	ConfigDrive      bool   `yaml:"configDrive"`
	BootFromVolume   bool   `yaml:"bootFromVolume"`
	VolumeSize       string `yaml:"volumeSize"`
}

// ParseMachineConfig reads the one OpenstackConfig among YAML or JSON documents.
func ParseMachineConfig(from io.Reader) (Machine, error) {
	var configs []machineConfig
	for decoder := yaml.NewDecoder(from); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Machine{}, err
		}
		found, err := machineConfigsIn(&document)
		if err != nil {
			return Machine{}, err
		}
		configs = append(configs, found...)
	}
	if len(configs) != 1 {
		return Machine{}, fmt.Errorf("it holds %d objects of kind OpenstackConfig, not one", len(configs))
	}
	return configs[0].machine()
}

// machineConfigsIn also looks into the List that kubectl prints.
func machineConfigsIn(document *yaml.Node) (configs []machineConfig, err error) {
	var object struct {
		Kind  string
		Items []yaml.Node
	}
	if err := document.Decode(&object); err != nil {
		return nil, fmt.Errorf("line %d does not start a Kubernetes object", document.Line)
	}
	if object.Kind == "OpenstackConfig" {
		configs = make([]machineConfig, 1)
		return configs, document.Decode(&configs[0])
	}
	for _, item := range object.Items {
		found, err := machineConfigsIn(&item)
		if err != nil {
			return nil, err
		}
		configs = append(configs, found...)
	}
	return configs, nil
}

func (c machineConfig) machine() (Machine, error) {
	var errs []error
	either := func(key, name, id string) string {
		if name != "" && id != "" {
			errs = append(errs, fmt.Errorf("Rancher refuses %[1]sName together with %[1]sId", key))
		}
		return cmp.Or(name, id)
	}
	size, err := strconv.Atoi(cmp.Or(c.VolumeSize, "0"))
	if err != nil {
		errs = append(errs, fmt.Errorf("volumeSize %q is not a whole number of GiB", c.VolumeSize))
	}
	machine := Machine{
		Region:         c.Region,
		Project:        cmp.Or(c.TenantID, c.TenantName),
		Flavor:         either("flavor", c.FlavorName, c.FlavorID),
		Image:          either("image", c.ImageName, c.ImageID),
		Network:        either("net", c.NetName, c.NetID),
		Zone:           c.AvailabilityZone,
		FloatingPool:   c.FloatingIPPool,
		ConfigDrive:    c.ConfigDrive,
		BootFromVolume: c.BootFromVolume,
		VolumeGiB:      size,
	}
	if c.SecGroups != "" {
		machine.SecurityGroups = strings.Split(c.SecGroups, ",") // as Rancher does: a space is part of the name
	}
	return machine, errors.Join(errs...)
}
