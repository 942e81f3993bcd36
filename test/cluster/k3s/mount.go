package k3s

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// mount writes out what a kubelet would have mounted: the chart's archive, and the values files in their order.
func (j *job) mount() (chart string, values []string, err error) {
	for _, volume := range j.Pod.Spec.Volumes {
		switch volume.Name {
		case "content":
			chart, err = j.mountChart(volume.ConfigMap.Name)
		case "values":
			values, err = j.mountValues(volume.Projected.Sources)
		}
		if err != nil {
			return "", nil, err
		}
	}
	return chart, values, nil
}

func (j *job) mountChart(configMap string) (string, error) {
	content, err := j.cluster.Client.CoreV1().ConfigMaps(j.Pod.Namespace).Get(j.ctx, configMap, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	archive, err := base64.StdEncoding.DecodeString(content.Data[j.Env["NAME"]+".tgz.base64"])
	if err != nil || len(archive) == 0 {
		return "", errors.New("the test node installs only from spec.chartContent, in base64")
	}
	path := filepath.Join(j.Dir, "chart.tgz")
	return path, os.WriteFile(path, archive, 0o600)
}

func (j *job) mountValues(sources []corev1.VolumeProjection) ([]string, error) {
	var paths []string
	for _, source := range sources {
		secret, err := j.cluster.Client.CoreV1().Secrets(j.Pod.Namespace).Get(j.ctx, source.Secret.Name, metav1.GetOptions{})
		if err != nil && (source.Secret.Optional == nil || !*source.Secret.Optional) {
			return nil, err
		}
		for _, item := range source.Secret.Items {
			if filepath.Ext(item.Path) != ".yaml" {
				continue
			}
			paths = append(paths, filepath.Join(j.Dir, item.Path))
			if err := os.WriteFile(paths[len(paths)-1], secret.Data[item.Key], 0o600); err != nil {
				return nil, err
			}
		}
	}
	slices.Sort(paths)
	return paths, nil
}
