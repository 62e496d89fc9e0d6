package cluster

import (
	"context"
	"errors"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/applyconfigurations/core/v1"
	rbac "k8s.io/client-go/applyconfigurations/rbac/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
)

const (
	// Namespace holds the Leases of the turns, and nothing else.
	Namespace = "rkeboot"
	// turnUser is whom a kubelet acts as to reach them. Under its own name it
	// cannot, whatever its roles: NodeRestriction admits no write to any Lease
	// but the node's heartbeat.
	turnUser = "rkeboot:turns"
	nodeRole = "rkeboot:upgrade"
)

var asRkeboot = metav1.ApplyOptions{FieldManager: "rkeboot", Force: true}

// OpenNamespace is all that servers need in order to take turns.
func (c *Client) OpenNamespace(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	return Retry(ctx, c.applyNamespace)
}

func (c *Client) applyNamespace(ctx context.Context) error {
	return errorOf(c.api.CoreV1().Namespaces().Apply(ctx, core.Namespace(Namespace), asRkeboot))
}

// Grant lets agents take turns and drain with their kubelet's credential. It
// needs an administrator's.
func (c *Client) Grant(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	allow := func(group, resource string, verbs ...string) *rbac.PolicyRuleApplyConfiguration {
		return rbac.PolicyRule().WithAPIGroups(group).WithResources(resource).WithVerbs(verbs...)
	}
	role := func(kind, name string) *rbac.RoleRefApplyConfiguration {
		return rbac.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind(kind).WithName(name)
	}
	subject := func(kind, name string) *rbac.SubjectApplyConfiguration {
		return rbac.Subject().WithAPIGroup(rbacv1.GroupName).WithKind(kind).WithName(name)
	}

	roles := c.api.RbacV1()
	err := errors.Join(
		c.applyNamespace(ctx),
		errorOf(roles.Roles(Namespace).Apply(ctx, rbac.Role(turnUser, Namespace).WithRules(
			allow("coordination.k8s.io", "leases", "get", "list", "watch", "create", "update", "delete", "deletecollection"),
		), asRkeboot)),
		errorOf(roles.RoleBindings(Namespace).Apply(ctx, rbac.RoleBinding(turnUser, Namespace).
			WithRoleRef(role("Role", turnUser)).WithSubjects(subject(rbacv1.UserKind, turnUser)), asRkeboot)),
		errorOf(roles.ClusterRoles().Apply(ctx, rbac.ClusterRole(nodeRole).WithRules(
			allow("", "users", "impersonate").WithResourceNames(turnUser),
			allow("", "nodes", "get", "list"),
			allow("apps", "daemonsets", "get"),
		), asRkeboot)),
		errorOf(roles.ClusterRoleBindings().Apply(ctx, rbac.ClusterRoleBinding(nodeRole).
			WithRoleRef(role("ClusterRole", nodeRole)).WithSubjects(subject(rbacv1.GroupKind, "system:nodes")), asRkeboot)),
	)
	if err != nil {
		return fmt.Errorf("create the role %s: %w", nodeRole, err)
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// IsKubelet reports whether the credential is a node's own.
func (c *Client) IsKubelet() bool { return errorOf(c.OwnName()) == nil }

func (c *Client) connectLeases() (coordination.LeaseInterface, error) {
	config := rest.CopyConfig(c.config)
	if c.IsKubelet() {
		config.Impersonate.UserName = turnUser
	}
	api, err := coordination.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return api.Leases(Namespace), nil
}
