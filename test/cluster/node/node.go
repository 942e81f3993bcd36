// Package node stands in for a kubelet, a scheduler, a volume provisioner and the endpoint controllers.
//
// # Pods
//
// Every unbound Pod is bound to the one Node. If its image has a Program, that runs.
// Otherwise its status is played: Running and Ready if its restart policy is Always,
// else Succeeded. The annotations of this package change that, also on a live Pod.
// A deleted Pod is stopped, given a final phase and removed.
//
// A Program gets SIGTERM, its grace period and its restart policy, and kubectl logs works. Each --*-bind-address moves
// to a free loopback port. Volumes are not mounted, envFrom is not read, init containers do not run, and only one
// container of a Pod does.
//
// # Services
//
// Pods have loopback addresses, and the API server rejects those in Endpoints and in
// IPv4 EndpointSlices. So each Service with a selector gets one EndpointSlice of address
// type FQDN, which lists its Pods by a name under .localhost, with true conditions and a
// targetRef; and an Endpoints object that is always empty. A Service has a backend exactly
// when its slice has a ready endpoint. With none, the API server says "no endpoints
// available", as on any cluster. With one, it reaches what that Pod's Program serves,
// and gets "502 Bad Gateway" if that is nothing. A LoadBalancer gets no address.
//
// # Volumes
//
// Claims of the default StorageClass are bound to new volumes, whose reclaim policy is honoured.
package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/controlplane"
)

// Name is the Node's name.
const Name = "test-node"

// A Node is the running test node.
type Node struct {
	plane     *controlplane.Plane
	config    *rest.Config
	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	pods      queue
	cancel    context.CancelFunc
	workers   sync.WaitGroup

	mu        sync.Mutex
	programs  map[string]Program
	runs      map[types.UID]*run
	addresses uint16
}

// Start registers the Node and works for it until Stop.
func Start(ctx context.Context, plane *controlplane.Plane) (*Node, error) {
	config, err := plane.ConfigFor("system:node:"+Name, "system:masters", audit.BackgroundGroup)
	if err != nil {
		return nil, err
	}
	config.UserAgent = "kubelet" // It becomes the field manager.
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	n := &Node{
		plane: plane, config: config, client: client, informers: informers.NewSharedInformerFactory(client, 0),
		programs: map[string]Program{}, runs: map[types.UID]*run{},
	}
	ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	for _, start := range []func(context.Context) error{n.register, n.serveLogs, n.startPods, n.startServices, n.startVolumes} {
		if err := start(ctx); err != nil {
			n.Stop()
			return nil, fmt.Errorf("starting the test node: %w", err)
		}
	}
	n.informers.Start(ctx.Done())
	return n, nil
}

// Stop kills every Program and waits for them.
func (n *Node) Stop() {
	n.cancel()
	n.workers.Wait()
	n.informers.Shutdown()
}

func (n *Node) register(ctx context.Context) error {
	_, err := n.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{corev1.LabelHostname: Name, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: nodeHost}},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
				LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
		},
	}, metav1.CreateOptions{})
	return err
}

type queue = workqueue.TypedRateLimitingInterface[cache.ObjectName]

// reconcile calls sync for each object that the informer sees change, and again after an error.
func (n *Node) reconcile(ctx context.Context, informer cache.SharedIndexInformer, sync func(context.Context, cache.ObjectName) error) (queue, error) {
	q := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](10*time.Millisecond, 2*time.Second))
	context.AfterFunc(ctx, q.ShutDown)
	for range 4 {
		n.workers.Go(func() {
			for name, closed := q.Get(); !closed; name, closed = q.Get() {
				if sync(ctx, name) != nil {
					q.AddRateLimited(name)
				} else {
					q.Forget(name)
				}
				q.Done(name)
			}
		})
	}
	return q, onChange(informer, q.Add)
}

func onChange(informer cache.SharedIndexInformer, changed func(cache.ObjectName)) error {
	handle := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: handle, DeleteFunc: handle, UpdateFunc: func(_, object any) { handle(object) },
	})
	return err
}
