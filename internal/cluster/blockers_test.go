package cluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rkeboot/rkeboot/internal/config"
)

func TestWouldLose(t *testing.T) {
	for name, c := range map[string]struct {
		namespace       string
		owned, emptyDir bool
		phase           corev1.PodPhase
		allowed         config.Upgrade
		want            string
	}{
		"replaceable":             {owned: true},
		"emptyDir":                {owned: true, emptyDir: true, want: "delete-emptydir-data"},
		"emptyDir given up":       {owned: true, emptyDir: true, allowed: config.Upgrade{DeleteEmptyDirData: true}},
		"unowned":                 {want: "delete-unowned-pods"},
		"unowned given up":        {allowed: config.Upgrade{DeleteUnownedPods: true}},
		"only the data given up":  {emptyDir: true, allowed: config.Upgrade{DeleteEmptyDirData: true}, want: "delete-unowned-pods"},
		"only the owner given up": {emptyDir: true, allowed: config.Upgrade{DeleteUnownedPods: true}, want: "delete-emptydir-data"},
		"finished":                {emptyDir: true, phase: corev1.PodSucceeded},
		"upstream's own":          {namespace: "kube-system", emptyDir: true},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace}, Status: corev1.PodStatus{Phase: c.phase}}
		if c.owned {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: ptr.To(true)}}
		}
		if c.emptyDir {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		}
		if got, loses := wouldLose(pod, c.allowed); loses != (c.want != "") || !strings.Contains(got.Fix, c.want) {
			t.Errorf("%s: got %+v, want the fix %q", name, got, c.want)
		}
	}
}
