package main

import (
	"errors"
	"net/http"
	"slices"
	"time"
)

type pod struct {
	Metadata metadata
	Spec     struct {
		NodeName     string
		NodeSelector map[string]string
		Tolerations  []struct{ Key string }
		Affinity     struct {
			NodeAffinity struct {
				Required struct {
					NodeSelectorTerms []struct{ MatchFields []struct{ Values []string } }
				} `json:"requiredDuringSchedulingIgnoredDuringExecution"`
			}
		}
	}
	Status struct {
		Phase      string
		Conditions conditions
	}
}

type conditions []struct{ Type, Status string }

func (c conditions) ready() bool {
	return slices.Contains(c, struct{ Type, Status string }{"Ready", "True"})
}

func (p pod) path() string {
	return "/api/v1/namespaces/" + p.Metadata.Namespace + "/pods/" + p.Metadata.Name
}

// runPods says that the node's pods run, and finishes those that were evicted or deleted.
func (k *kubelet) runPods() {
	follow(k.api, "/api/v1/pods?fieldSelector=spec.nodeName="+k.name, func(pods []pod) (err error) {
		for _, p := range pods {
			switch {
			case p.Metadata.DeletionTimestamp != "":
				finish := object{"gracePeriodSeconds": 0, "preconditions": object{"uid": p.Metadata.UID}}
				err = errors.Join(err, k.api.do(http.MethodDelete, p.path(), finish, nil))
			case k.notReady == "" && !p.Status.Conditions.ready() && (p.Status.Phase == "Pending" || p.Status.Phase == "Running"):
				ready := []object{{"type": "Ready", "status": "True", "lastTransitionTime": now()}}
				running := object{"status": object{"phase": "Running", "hostIP": k.ip, "conditions": ready}}
				err = errors.Join(err, k.api.do(http.MethodPatch, p.path()+"/status", running, nil))
			}
		}
		return err
	})
}

// renewLease is the heartbeat by which the controller manager knows that the node lives.
func (k *kubelet) renewLease() {
	const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	for ; ; time.Sleep(5 * time.Second) {
		lease := object{"metadata": object{"name": k.name}, "spec": object{
			"holderIdentity": k.name, "leaseDurationSeconds": 40, "renewTime": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
		}}
		err := k.api.do(http.MethodPatch, leases+"/"+k.name, lease, nil)
		if hasStatus(err, http.StatusNotFound) {
			err = k.api.ensure(leases, lease)
		}
		if err != nil {
			k.kubeletLog("E", `"Failed to update lease" err=%q`, err)
		}
	}
}

// schedule binds each pending pod to the node with the fewest pods of those that it fits.
// Every server does so; the API lets only one of them bind a pod.
func (p *realPlane) schedule() {
	follow(p.admin, "/api/v1/pods?", func(pods []pod) error {
		load := map[string]int{}
		for _, pod := range pods {
			load[pod.Spec.NodeName]++
		}
		if load[""] == 0 {
			return nil
		}
		var nodes list[nodeObject]
		err := p.admin.do(http.MethodGet, nodesPath, nil, &nodes)
		for _, pod := range pods {
			fitting := slices.DeleteFunc(slices.Clone(nodes.Items), func(node nodeObject) bool { return !pod.fits(node) })
			if pod.Spec.NodeName != "" || len(fitting) == 0 {
				continue
			}
			target := slices.MinFunc(fitting, func(a, b nodeObject) int { return load[a.Metadata.Name] - load[b.Metadata.Name] }).Metadata.Name
			load[target]++
			binding := object{"metadata": object{"name": pod.Metadata.Name}, "target": object{"name": target}}
			err = errors.Join(err, p.admin.ensure(pod.path()+"/binding", binding))
		}
		return err
	})
}

func (p pod) fits(node nodeObject) bool {
	for _, term := range p.Spec.Affinity.NodeAffinity.Required.NodeSelectorTerms {
		for _, field := range term.MatchFields { // how a DaemonSet names its pod's node
			return slices.Contains(field.Values, node.Metadata.Name)
		}
	}
	for key, value := range p.Spec.NodeSelector {
		if node.Metadata.Labels[key] != value {
			return false
		}
	}
	for _, taint := range node.Spec.Taints {
		tolerated := slices.ContainsFunc(p.Spec.Tolerations, func(t struct{ Key string }) bool { return t.Key == "" || t.Key == taint.Key })
		if !tolerated && taint.Effect != "PreferNoSchedule" {
			return false
		}
	}
	return !node.Spec.Unschedulable && node.Status.Conditions.ready()
}
