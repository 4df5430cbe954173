package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"
)

const header = `// Code generated from internal/wire and internal/thread, which document it. DO NOT EDIT.
// To regenerate: go generate ./editors/vscode/protogen
`

// A generator declares each Go type that it meets, once.
type generator struct {
	root         string
	packages     map[string]*goPackage
	declarations map[string]string // by TypeScript name
	errs         []error
}

func generate(root string) (string, error) {
	g := &generator{root: root, packages: map[string]*goPackage{}, declarations: map[string]string{}}
	wire := g.load(modulePrefix + "internal/wire")

	var version, requests, editorNotifications, notifications strings.Builder
	for _, constant := range wire.constants {
		switch generic := constant.Type.(type) {
		case *ast.IndexListExpr: // Request[P, R]
			params, result := g.typeOf(wire, generic.Indices[0]), g.typeOf(wire, generic.Indices[1])
			fmt.Fprintf(&requests, "  %s: { params: %s; result: %s };\n", literal(constant), params, result)
		case *ast.IndexExpr: // Notification[P]
			fmt.Fprintf(&editorNotifications, "  %s: %s;\n", literal(constant), g.typeOf(wire, generic.Index))
		default:
			if constant.Names[0].Name == "Version" {
				version.WriteString(literal(constant))
			}
		}
	}
	if table := wire.functions["Notifications"]; table != nil {
		for node := range ast.Preorder(table.Body) {
			if entry, ok := node.(*ast.KeyValueExpr); ok {
				params := g.typeOf(wire, entry.Value.(*ast.CompositeLit).Type)
				fmt.Fprintf(&notifications, "  %s: %s;\n", wire.valueOf(entry.Key), params)
			}
		}
	}
	for name := range wire.types {
		if _, isStruct := wire.types[name].(*ast.StructType); isStruct {
			g.declare(wire, name)
		}
	}
	g.declare(g.load(modulePrefix+"internal/thread"), "Error")

	parts := []string{
		header,
		"export const protocolVersion = " + version.String() + ";\n",
		"export interface Requests {\n" + requests.String() + "}\n",
		"export interface Notifications {\n" + notifications.String() + "}\n",
		"export interface EditorNotifications {\n" + editorNotifications.String() + "}\n",
	}
	for _, name := range slices.Sorted(maps.Keys(g.declarations)) {
		parts = append(parts, g.declarations[name])
	}
	return strings.Join(parts, "\n"), errors.Join(g.errs...)
}

func (g *generator) load(importPath string) *goPackage {
	if g.packages[importPath] == nil {
		pkg, err := parsePackage(g.root, importPath)
		if err != nil {
			g.errs = append(g.errs, err)
			pkg = &goPackage{name: "unknown"}
		}
		g.packages[importPath] = pkg
	}
	return g.packages[importPath]
}

// typeOf returns the TypeScript for the JSON form of a Go type.
func (g *generator) typeOf(pkg *goPackage, expr ast.Expr) string {
	switch types.ExprString(expr) {
	case "string", "[]byte", "time.Time":
		return "string"
	case "bool":
		return "boolean"
	case "int", "int32", "int64", "uint16", "uint32", "uint64", "float64":
		return "number"
	case "jsontext.Value":
		return "unknown"
	}
	switch expr := expr.(type) {
	case *ast.Ident:
		return g.declare(pkg, expr.Name)
	case *ast.SelectorExpr:
		return g.declare(g.load(pkg.imports[types.ExprString(expr.X)]), expr.Sel.Name)
	case *ast.StarExpr:
		return g.typeOf(pkg, expr.X)
	case *ast.ArrayType:
		return g.typeOf(pkg, expr.Elt) + "[]"
	case *ast.MapType:
		return "Record<string, " + g.typeOf(pkg, expr.Value) + ">"
	}
	g.errs = append(g.errs, fmt.Errorf("no TypeScript type is known for %s", types.ExprString(expr)))
	return "never"
}

// declare adds the declaration of a named type, and returns its TypeScript name.
func (g *generator) declare(pkg *goPackage, goName string) string {
	name := typeScriptName(pkg.name, goName)
	if _, seen := g.declarations[name]; seen {
		return name
	}
	g.declarations[name] = ""
	switch underlying := pkg.types[goName].(type) {
	case nil:
		g.errs = append(g.errs, fmt.Errorf("no TypeScript type is known for %s", goName))
	case *ast.StructType:
		g.declarations[name] = "export interface " + name + g.members(pkg, underlying)
	default:
		union := strings.Join(pkg.values(goName), " | ")
		if union == "" {
			union = g.typeOf(pkg, underlying)
		}
		g.declarations[name] = "export type " + name + " = " + union + ";\n"
	}
	return name
}

// typeScriptName stands in for Go's package qualifier, since all types share one file.
func typeScriptName(pkg, name string) string {
	switch {
	case pkg == "thread" && name == "Error":
		return "Refusal"
	case pkg == "thread" || pkg == "wire":
		return name
	default:
		return strings.ToUpper(pkg[:1]) + pkg[1:] + name
	}
}

func (g *generator) members(pkg *goPackage, object *ast.StructType) string {
	var embedded []string
	var body strings.Builder
	for _, field := range object.Fields.List {
		key, options, _ := strings.Cut(reflect.StructTag(unquote(field.Tag)).Get("json"), ",")
		switch {
		case key == "-" || len(field.Names) > 0 && !field.Names[0].IsExported():
		case key != "":
			_, nullable := field.Type.(*ast.StarExpr)
			typ := g.typeOf(pkg, field.Type)
			if strings.Contains(options, "omit") {
				key += "?"
			} else if nullable {
				typ += " | null"
			}
			fmt.Fprintf(&body, "  %s: %s;\n", key, typ)
		case len(field.Names) == 0:
			embedded = append(embedded, g.typeOf(pkg, field.Type))
		default:
			g.errs = append(g.errs, fmt.Errorf("field %s in package %s has no JSON name", field.Names[0], pkg.name))
		}
	}
	extends := ""
	if len(embedded) > 0 {
		extends = " extends " + strings.Join(embedded, ", ")
	}
	return extends + " {\n" + body.String() + "}\n"
}
