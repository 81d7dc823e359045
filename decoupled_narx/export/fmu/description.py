"""The file ``modelDescription.xml`` of an FMU."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from decoupled_narx.display.notation import printable
from decoupled_narx.display.text import headline
from decoupled_narx.export.fmu.variables import Variable, step_size
from decoupled_narx.model.definition import Definition

_DEFAULT_SAMPLES = 500  # how long a tool runs the FMU unless it is told otherwise


def write_description(
    model: Definition, variables: list[Variable], name: str, guid: str, sources: list[str]
) -> str:
    """The XML for `model` and its `variables`. `sources` are the files to compile."""
    title, *notes = headline(model)
    root = Element(
        "fmiModelDescription",
        fmiVersion="2.0",
        modelName=name,
        guid=guid,
        description=" ".join([f"{title}.", *notes]),
        generationTool="decoupled-narx",
        variableNamingConvention="flat",
    )
    _add_interface(root, name, sources)
    _add_units(root, variables)
    SubElement(SubElement(root, "LogCategories"), "Category", name="logStatusError")
    step = step_size(model)
    stop = _DEFAULT_SAMPLES * step
    SubElement(root, "DefaultExperiment", startTime="0", stopTime=repr(stop), stepSize=repr(step))
    _add_variables(root, variables)
    _add_structure(root, variables)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_interface(root: Element, name: str, sources: list[str]) -> None:
    interface = SubElement(
        root,
        "CoSimulation",
        modelIdentifier=name,
        canHandleVariableCommunicationStepSize="true",
        canNotUseMemoryManagementFunctions="true",
        canGetAndSetFMUstate="true",
        canSerializeFMUstate="true",
    )
    files = SubElement(interface, "SourceFiles")
    for source in sources:
        SubElement(files, "File", name=source)


def _add_units(root: Element, variables: list[Variable]) -> None:
    units = sorted({printable(variable.unit) for variable in variables if variable.unit})
    if units:
        definitions = SubElement(root, "UnitDefinitions")
        for unit in units:
            SubElement(definitions, "Unit", name=unit)


def _add_variables(root: Element, variables: list[Variable]) -> None:
    listed = SubElement(root, "ModelVariables")
    for reference, variable in enumerate(variables):
        scalar = SubElement(
            listed,
            "ScalarVariable",
            name=variable.name,
            valueReference=str(reference),
            causality=variable.causality,
            variability="fixed" if variable.causality == "parameter" else "continuous",
        )
        if variable.description:
            scalar.set("description", printable(variable.description))
        real = SubElement(scalar, "Real")
        if variable.unit:
            real.set("unit", printable(variable.unit))
        if variable.start is not None:
            real.set("start", repr(variable.start))


def _add_structure(root: Element, variables: list[Variable]) -> None:
    """What each output depends on. Variables count from 1 here, and the inputs come first."""
    structure = SubElement(root, "ModelStructure")
    running, starting = SubElement(structure, "Outputs"), SubElement(structure, "InitialUnknowns")
    numbered = list(enumerate(variables, 1))
    parameters = [str(index) for index, variable in numbered if variable.causality == "parameter"]
    for index, variable in numbered:
        if variable.causality == "output":
            inputs = [str(i + 1) for i in variable.inputs]
            unknown = {"index": str(index)}
            SubElement(running, "Unknown", unknown, dependencies=" ".join(inputs))
            SubElement(starting, "Unknown", unknown, dependencies=" ".join(inputs + parameters))
