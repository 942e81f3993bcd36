package facts

import "slices"

// Where returns the items that match.
func Where[T any](all []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// GroupBy sorts items into groups, which come in the order of their first items.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, ok := index[k]; !ok {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

// SortedSet returns each string once, in order.
func SortedSet(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// IndexBy groups items by a key.
func IndexBy[T any, K comparable](items []T, key func(T) K) map[K][]T {
	index := map[K][]T{}
	for _, item := range items {
		index[key(item)] = append(index[key(item)], item)
	}
	return index
}
