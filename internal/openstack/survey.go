package openstack

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// survey is one run's view of the cloud. What several checks need is read once,
// by whichever asks first, so a run lasts as long as its longest chain of calls.
type survey struct {
	*session
	ctx   context.Context
	spec  Spec
	flows distro.Flows

	nova, neutron, glance, cinder service

	flavor  func() (flavors.Flavor, error)
	image   func() (images.Image, error)
	network func() (network, error)
	subnets func() ([]subnets.Subnet, error)
	groups  func() ([]groups.SecGroup, error)
	rules   func() ([]rule, error)
}

type service func() (*gophercloud.ServiceClient, error)

// network holds the fields that gophercloud spreads over four packages.
type network struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	ProjectID    string `json:"project_id"`
	Status       string `json:"status"`
	AdminStateUp bool   `json:"admin_state_up"`
	Shared       bool   `json:"shared"`
	External     bool   `json:"router:external"`
	Type         string `json:"provider:network_type"` // hidden from members
	PortSecurity *bool  `json:"port_security_enabled"`
}

// rule is a security group rule with the prefixes of its remote end, if it names any.
type rule struct {
	rules.SecGroupRule
	prefixes []string
}

func newSurvey(ctx context.Context, session *session, spec Spec, flows distro.Flows) *survey {
	s := &survey{session: session, ctx: ctx, spec: spec, flows: flows}
	s.nova = s.service("compute", openstack.NewComputeV2)
	s.neutron = s.service("network", openstack.NewNetworkV2)
	s.glance = s.service("image", openstack.NewImageV2)
	s.cinder = s.service("volume", openstack.NewBlockStorageV3)
	s.flavor = sync.OnceValues(s.readFlavor)
	s.image = sync.OnceValues(s.readImage)
	s.network = sync.OnceValues(func() (network, error) { return s.readNetwork(spec.Network) })
	s.subnets = sync.OnceValues(s.readSubnets)
	s.groups = sync.OnceValues(s.readGroups)
	s.rules = sync.OnceValues(s.readRules)
	return s
}

func (s *survey) service(kind string, open func(*gophercloud.ProviderClient, gophercloud.EndpointOpts) (*gophercloud.ServiceClient, error)) service {
	return sync.OnceValues(func() (*gophercloud.ServiceClient, error) {
		client, err := open(s.provider, s.endpoint)
		if _, absent := errors.AsType[*gophercloud.ErrEndpointNotFound](err); absent {
			return nil, report.Failf(report.Refused, "the catalog has no %s %s service in %s", s.endpoint.Availability, kind, cmp.Or(s.endpoint.Region, "any region")).
				Fixf("compare the region and the interface with `openstack catalog list`")
		}
		return client, err
	})
}

// list reads every page of a listing.
func list[T any](s *survey, from service, request func(*gophercloud.ServiceClient) pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	client, err := from()
	if err != nil {
		return nil, err
	}
	pages, err := request(client).AllPages(s.ctx)
	if err != nil {
		return nil, err
	}
	return extract(pages)
}

// with binds the options of a listing.
func with[O any](request func(*gophercloud.ServiceClient, O) pagination.Pager, options O) func(*gophercloud.ServiceClient) pagination.Pager {
	return func(client *gophercloud.ServiceClient) pagination.Pager { return request(client, options) }
}

// given returns a read's result to a check that only builds on it: the check
// whose subject it is reports the error.
func given[T any](subject string, read func() (T, error)) (T, error) {
	value, err := read()
	if err != nil {
		return value, unmet(subject)
	}
	return value, nil
}

var uuid = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (s *survey) readFlavor() (flavors.Flavor, error) {
	all, err := list(s, s.nova, with[flavors.ListOptsBuilder](flavors.ListDetail, flavors.ListOpts{AccessType: flavors.AllAccess}), flavors.ExtractFlavors)
	if err != nil {
		return flavors.Flavor{}, err
	}
	return theOne("flavor", s.spec.Flavor, all, func(f flavors.Flavor) (string, string) { return f.ID, f.Name })
}

func (s *survey) readImage() (images.Image, error) {
	found, err := s.findImages(s.spec.Image)
	if err != nil {
		return images.Image{}, err
	}
	return theOne("image", s.spec.Image, found, func(i images.Image) (string, string) { return i.ID, i.Name })
}

// findImages gets an ID directly, since listings leave out community and hidden images.
func (s *survey) findImages(ref string) ([]images.Image, error) {
	if !uuid.MatchString(ref) {
		return list(s, s.glance, with[images.ListOptsBuilder](images.List, images.ListOpts{Name: ref}), images.ExtractImages)
	}
	glance, err := s.glance()
	if err != nil {
		return nil, err
	}
	image, err := images.Get(s.ctx, glance, ref).Extract()
	if gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []images.Image{*image}, nil
}

func (s *survey) readNetwork(ref string) (network, error) {
	options := networks.ListOpts{Name: ref}
	if uuid.MatchString(ref) {
		options = networks.ListOpts{ID: ref}
	}
	found, err := list(s, s.neutron, with[networks.ListOptsBuilder](networks.List, options), func(page pagination.Page) (found []network, err error) {
		err = networks.ExtractNetworksInto(page, &found)
		return found, err
	})
	if err != nil {
		return network{}, err
	}
	return theOne("network", ref, found, func(n network) (string, string) { return n.ID, n.Name })
}

// readSubnets returns those in which a node may get its main address.
func (s *survey) readSubnets() ([]subnets.Subnet, error) {
	network, err := s.network()
	if err != nil {
		return nil, err
	}
	all, err := list(s, s.neutron, with[subnets.ListOptsBuilder](subnets.List, subnets.ListOpts{NetworkID: network.ID}), subnets.ExtractSubnets)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, report.Failf(report.Refused, "network %s has no subnet that this project can see", network.Name).
			Fixf("openstack subnet create --network %s --subnet-range CIDR NAME", network.ID)
	}
	if v4 := filter(all, func(subnet subnets.Subnet) bool { return subnet.IPVersion == 4 }); len(v4) > 0 {
		return v4, nil
	}
	return all, nil
}

// readGroups resolves names as Nova does: within the project, which gives a
// node that names none the group "default".
func (s *survey) readGroups() (chosen []groups.SecGroup, err error) {
	all, err := list(s, s.neutron, with(groups.List, groups.ListOpts{ProjectID: s.token.Project.ID}), groups.ExtractGroups)
	if err != nil {
		return nil, err
	}
	refs := s.spec.SecurityGroups
	if len(refs) == 0 {
		refs = []string{"default"}
	}
	for _, ref := range refs {
		group, err := theOne("security group", ref, all, func(g groups.SecGroup) (string, string) { return g.ID, g.Name })
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, group)
	}
	return chosen, nil
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
