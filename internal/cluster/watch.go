package cluster

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// requestTimeout bounds one request, so that a dead connection costs no more.
	requestTimeout = 15 * time.Second
	// warmUp is how long an API server that has just started may forbid what
	// the roles allow, because it has not read them yet.
	warmUp = 10 * time.Second
	// Pauses between attempts while the API is away.
	firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
)

// pacer spaces attempts ever further apart.
type pacer struct{ pause time.Duration }

func (p *pacer) wait(ctx context.Context) error {
	p.pause = min(max(2*p.pause, firstPause), longestPause)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(wait.Jitter(p.pause, 0.2)):
		return nil
	}
}

// Retry calls attempt until it succeeds, the API refuses it for good, or ctx
// ends. During an upgrade the API comes and goes.
func Retry(ctx context.Context, attempt func(context.Context) error) error {
	var (
		pace    pacer
		refused time.Duration
	)
	for {
		bounded, cancel := context.WithTimeout(ctx, requestTimeout)
		err := attempt(bounded)
		cancel()
		if IsForbidden(err) {
			refused += pace.pause
		}
		if err == nil || refused > warmUp || apierrors.IsInvalid(err) {
			return err
		}
		if stopped := pace.wait(ctx); errors.Is(stopped, context.Canceled) {
			return stopped
		} else if stopped != nil {
			return err
		}
	}
}

// watchable is the part of a typed client that follows one object.
type watchable[T metav1.Object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
}

// until follows one object until done accepts it, nil standing for an absent
// one. It rides out an API that is away; when ctx ends, the error also tells
// what the last attempt ran into.
func until[T metav1.Object](ctx context.Context, client watchable[T], name string, done func(T) bool) error {
	var (
		pace pacer
		last error
	)
	for {
		accepted, err := follow(ctx, client, name, done)
		if accepted {
			return nil
		}
		if ctx.Err() == nil {
			last = err
		}
		if err := pace.wait(ctx); err != nil {
			return errors.Join(err, last)
		}
	}
}

func follow[T metav1.Object](ctx context.Context, client watchable[T], name string, done func(T) bool) (bool, error) {
	var absent T
	isDone := func() (bool, error) {
		object, err := get(ctx, client, name)
		if IsAbsent(err) {
			return done(absent), nil
		}
		return err == nil && done(object), err
	}
	if ok, err := isDone(); ok || err != nil {
		return ok, err
	}
	events, err := client.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if err != nil {
		return false, err
	}
	defer events.Stop()
	// A watch begins with what is there, so a deletion just before it has no event.
	if ok, err := isDone(); ok || err != nil {
		return ok, err
	}
	for event := range events.ResultChan() {
		object, ok := event.Object.(T)
		if !ok {
			return false, apierrors.FromObject(event.Object)
		}
		if event.Type == watch.Deleted {
			object = absent
		}
		if done(object) {
			return true, nil
		}
	}
	return false, nil
}

func get[T metav1.Object](ctx context.Context, client watchable[T], name string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return client.Get(ctx, name, metav1.GetOptions{})
}
