package node

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	discoveryapply "k8s.io/client-go/applyconfigurations/discovery/v1"
	metav1apply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const nodeHost = Name + ".localhost"

func podHost(pod *corev1.Pod) string { return string(pod.UID) + ".pod.localhost" }

func (n *Node) startServices(ctx context.Context) error {
	services := n.informers.Core().V1().Services()
	q, err := n.reconcile(ctx, services.Informer(), n.syncService)
	if err != nil {
		return err
	}
	return onChange(n.informers.Core().V1().Pods().Informer(), func(pod cache.ObjectName) {
		neighbors, _ := services.Lister().Services(pod.Namespace).List(labels.Everything())
		for _, service := range neighbors {
			q.Add(cache.MetaObjectToName(service))
		}
	})
}

func (n *Node) syncService(ctx context.Context, name cache.ObjectName) error {
	service, err := n.informers.Core().V1().Services().Lister().Services(name.Namespace).Get(name.Name)
	if err != nil { // Its slice is the garbage collector's to remove.
		err := n.client.CoreV1().Endpoints(name.Namespace).Delete(ctx, name.Name, metav1.DeleteOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
	if len(service.Spec.Selector) == 0 || service.DeletionTimestamp != nil {
		return nil
	}
	pods, err := n.informers.Core().V1().Pods().Lister().Pods(name.Namespace).List(labels.SelectorFromSet(service.Spec.Selector))
	if err != nil {
		return err
	}
	// The real controllers' marks, since they are how these objects are told from a user's.
	options := metav1.ApplyOptions{FieldManager: "kube-controller-manager", Force: true}
	endpoints := corev1apply.Endpoints(name.Name, name.Namespace).WithLabels(service.Labels).
		WithLabels(map[string]string{"endpoints.kubernetes.io/managed-by": "endpoint-controller"})
	_, sliceErr := n.client.DiscoveryV1().EndpointSlices(name.Namespace).Apply(ctx, endpointSlice(service, pods), options)
	_, err = n.client.CoreV1().Endpoints(name.Namespace).Apply(ctx, endpoints, options)
	return errors.Join(sliceErr, err)
}

func endpointSlice(service *corev1.Service, pods []*corev1.Pod) *discoveryapply.EndpointSliceApplyConfiguration {
	marks := map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"}
	maps.Copy(marks, service.Labels)
	slice := discoveryapply.EndpointSlice(fmt.Sprintf("%s-%05x", service.Name, crc32.ChecksumIEEE([]byte(service.UID))>>12), service.Namespace).
		WithLabels(marks).
		WithOwnerReferences(metav1apply.OwnerReference().WithAPIVersion("v1").WithKind("Service").
			WithName(service.Name).WithUID(service.UID).WithController(true).WithBlockOwnerDeletion(true)).
		WithAddressType(discoveryv1.AddressTypeFQDN)
	for _, port := range service.Spec.Ports {
		number := port.TargetPort.IntVal
		if number == 0 { // A named port. Any number reaches what a Program serves.
			number = port.Port
		}
		slice.WithPorts(discoveryapply.EndpointPort().WithName(port.Name).WithProtocol(port.Protocol).WithPort(number))
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, pod := range pods {
		if pod.Status.PodIP == "" || (state{phase: pod.Status.Phase}).finished() {
			continue
		}
		serving, terminating := IsReady(pod), pod.DeletionTimestamp != nil
		slice.WithEndpoints(discoveryapply.Endpoint().WithAddresses(podHost(pod)).WithNodeName(pod.Spec.NodeName).
			WithTargetRef(corev1apply.ObjectReference().WithKind("Pod").WithNamespace(pod.Namespace).WithName(pod.Name).WithUID(pod.UID)).
			WithConditions(discoveryapply.EndpointConditions().WithServing(serving).WithTerminating(terminating).
				WithReady(service.Spec.PublishNotReadyAddresses || serving && !terminating)))
	}
	return slice
}

// IsReady reports whether the Pod's Ready condition holds.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
