//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/rkeboot/rkeboot/test/bed"
)

// kubectl is the administrator's view through one server.
type kubectl struct{ kubernetes.Interface }

func kubectlOn(server *bed.Machine) kubectl {
	config := server.AdminConfig()
	config.Timeout = 20 * time.Second
	return kubectl{kubernetes.NewForConfigOrDie(config)}
}

// given returns the value of a call that the test needs to succeed.
func given[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// deploy runs an app under a budget of its name, on one node if given.
func (k kubectl) deploy(t *testing.T, app string, replicas, minAvailable int32, node string) {
	t.Helper()
	labels := map[string]string{"app": app}
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: app, Image: app}}},
	}
	if node != "" {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	}
	meta, selector := metav1.ObjectMeta{Name: app}, &metav1.LabelSelector{MatchLabels: labels}
	given(k.AppsV1().Deployments("default").Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: pod},
	}, metav1.CreateOptions{}))(t)
	given(k.PolicyV1().PodDisruptionBudgets("default").Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(minAvailable))},
	}, metav1.CreateOptions{}))(t)
	bed.Eventually(t, app+" is up", func() bool {
		budget, err := k.PolicyV1().PodDisruptionBudgets("default").Get(t.Context(), app, metav1.GetOptions{})
		return err == nil && budget.Status.CurrentHealthy == replicas
	})
}

func (k kubectl) dropBudget(t *testing.T, app string) {
	t.Helper()
	given("", k.PolicyV1().PodDisruptionBudgets("default").Delete(t.Context(), app, metav1.DeleteOptions{}))(t)
}

// serving counts an app's pods that are Ready and not on their way out.
func (k kubectl) serving(ctx context.Context, app string) (count int, err error) {
	pods, err := k.CoreV1().Pods("default").List(ctx, metav1.ListOptions{LabelSelector: "app=" + app})
	if err != nil {
		return 0, err
	}
	for _, pod := range pods.Items {
		isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, isReady) {
			count++
		}
	}
	return count, nil
}

// wantNode fails unless the cluster sees the machine so.
func (k kubectl) wantNode(t *testing.T, m *bed.Machine, version string, cordoned bool) {
	t.Helper()
	node := given(k.CoreV1().Nodes().Get(t.Context(), m.Name, metav1.GetOptions{}))(t)
	if got := node.Status.NodeInfo.KubeletVersion; got != version || node.Spec.Unschedulable != cordoned {
		t.Fatalf("%s is at %s, cordoned: %t; want %s, %t", m.Name, got, node.Spec.Unschedulable, version, cordoned)
	}
}

// fleetStatus is `rkeboot upgrade --status`.
type fleetStatus struct {
	Rollout        struct{ Snapshot string }
	Turns, Waiting []struct{ Node string }
}

func statusOfFleet(t *testing.T, m *bed.Machine) (status fleetStatus) {
	t.Helper()
	given("", json.Unmarshal([]byte(m.Shell("rkeboot upgrade --status --output json")), &status))(t)
	return status
}

func wantNoTurns(t *testing.T, m *bed.Machine) {
	t.Helper()
	if status := statusOfFleet(t, m); len(status.Turns)+len(status.Waiting) > 0 {
		t.Fatalf("turns are left: %+v", status)
	}
}

// together starts something on every machine at once, and wants each to succeed.
func together(t *testing.T, machines []*bed.Machine, start func(*bed.Machine) *bed.Process) (output string) {
	t.Helper()
	var processes []*bed.Process
	for _, m := range machines {
		processes = append(processes, start(m))
	}
	for i, process := range processes {
		result := process.Wait()
		t.Logf("%s: %s", machines[i].Name, result)
		wantExit(t, result, 0)
		output += result.Output()
	}
	return output
}
