//go:build !linux

package controller

func shedProgram() {}
