package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	kubelet "k8s.io/kubelet/pkg/apis"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// objections turns the answer of one of Kubernetes' validators into an error,
// without the examples and the regular expression that it appends.
func objections(what string, messages []string) error {
	if len(messages) == 0 {
		return nil
	}
	message, _, _ := strings.Cut(messages[0], " (e.g.")
	return fmt.Errorf("%s: %s", what, message)
}

// checkDNSName allows capitals, which upstream lowers.
func checkDNSName(text string) error {
	return objections("is not a valid name", validation.IsDNS1123Subdomain(strings.ToLower(text)))
}

func checkNameAndValue(name, value string) error {
	if err := objections("has an invalid name", validation.IsQualifiedName(name)); err != nil {
		return err
	}
	return objections("has an invalid value", validation.IsValidLabelValue(value))
}

func checkLabel(text string) error {
	name, value, found := strings.Cut(text, "=")
	if !found {
		return errors.New("must be written as name=value")
	}
	return checkNameAndValue(name, value)
}

// checkKubeletLabel is the kubelet's rule for the labels that a node gives itself.
func checkKubeletLabel(text string) error {
	name, _, _ := strings.Cut(text, "=")
	domain, _, qualified := strings.Cut(name, "/")
	reserved := strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io")
	if qualified && reserved && !kubelet.IsKubeletLabel(name) {
		return fmt.Errorf("the kubelet exits rather than give its node the label %s; use a domain of your own, or kubectl label once it has joined", name)
	}
	return nil
}

var taintEffects = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}

func checkTaint(text string) error {
	pair, effect, found := strings.Cut(text, ":")
	if !found {
		return errors.New("needs an effect, as in name=value:NoSchedule")
	}
	if !slices.Contains(taintEffects, effect) {
		return errors.New("has an effect that " + oneOf(effect, taintEffects))
	}
	name, value, _ := strings.Cut(pair, "=")
	return checkNameAndValue(name, value)
}

func checkFeatureGate(text string) error {
	name, value, _ := strings.Cut(text, "=")
	if !parses(strconv.ParseBool)(strings.TrimSpace(value)) {
		return fmt.Errorf("the feature gate %s needs =true or =false", name)
	}
	return nil
}

func checkResource(text string) error {
	_, amount, _ := strings.Cut(text, "=")
	if len(amount) > 32 || !parses(resource.ParseQuantity)(amount) {
		return errors.New("must be written as in kube-apiserver-cpu=500m or etcd-memory=1Gi")
	}
	return nil
}

// argument takes an item of kubelet-arg or its kin apart. A + or - before the
// = only says where upstream puts the value among its own.
func argument(text string) (flag, value string) {
	flag, value, _ = strings.Cut(strings.TrimLeft(text, "-"), "=")
	return strings.TrimRight(flag, "+-"), value
}

// Argument returns the value that key, such as kubelet-arg, gives a component's flag.
func (s Settings) Argument(key, flag string) (value string) {
	for _, text := range s.List(key) {
		if name, given := argument(text); name == flag {
			value = given
		}
	}
	return value
}

// listFlags are the components' flags whose items rkeboot can judge.
var listFlags = map[string][]func(string) error{
	"node-labels":          {checkLabel, checkKubeletLabel},
	"register-with-taints": {checkTaint},
	"feature-gates":        {checkFeatureGate},
}

// reviewRegistration judges what the node registers with.
func (r *review) reviewRegistration() {
	for i, label := range r.Settings["node-label"] {
		// Rancher sets a machine's labels through the API, not through the kubelet.
		if err := checkKubeletLabel(label); err != nil && r.Rancher == nil {
			r.faultf(indexed("node-label", i), "%v", err)
		}
	}
	seen := map[string]bool{}
	for i, taint := range r.Settings["node-taint"] {
		pair, effect, _ := strings.Cut(taint, ":")
		name, _, _ := strings.Cut(pair, "=")
		if seen[name+":"+effect] {
			r.faultf(indexed("node-taint", i), "repeats a name and effect, so the API would refuse the Node")
		}
		seen[name+":"+effect] = true
	}
	if name := r.Settings.String("node-name"); name != "" {
		if r.Settings.Bool("with-node-id") {
			name += "-01234567"
		}
		if err := objections("cannot be the node's hostname label", validation.IsValidLabelValue(name)); err != nil {
			r.faultf("node-name", "%v", err)
		}
	}
}

func (r *review) reviewArguments() {
	for _, key := range distro.Keys {
		if key.Form != distro.Argument {
			continue
		}
		for i, text := range r.Settings[key.Name] {
			flag, value := argument(text)
			if err := checkItems(listFlags[flag], value); err != nil {
				r.faultf(indexed(key.Name, i), "%s: %v", flag, err)
			}
		}
	}
}

func checkItems(checks []func(string) error, value string) error {
	for _, check := range checks {
		for _, item := range splitCommas(value) {
			if err := check(item); err != nil {
				return err
			}
		}
	}
	return nil
}

// reviewRemovals finds flags and feature gates that release v no longer has.
func (r *review) reviewRemovals(v distro.Version) {
	for i, text := range r.Settings["kubelet-arg"] {
		flag, value := argument(text)
		names := []string{flag}
		if flag == "feature-gates" {
			names = splitCommas(value)
		}
		for _, name := range names {
			name, _, _ = strings.Cut(name, "=")
			if minor, gone := distro.KubeletRemovals[name]; gone && v.Minor >= minor {
				r.faultf(indexed("kubelet-arg", i), "Kubernetes 1.%d removed %s, and the kubelet exits on it", minor, name)
			}
		}
	}
}
