"""The `patch` commands, with their help and their options."""

from gpuenv.cli import functions
from gpuenv.cli.command import Command, Commands, add_command, add_group
from gpuenv.cli.options import (
    add_catalogs,
    add_dry_run,
    add_environment_options,
    add_list,
    add_output_options,
    add_path,
    add_switch,
    path,
)


def add_patch(commands: Commands) -> None:
    patch = add_group(commands, "patch", "Show, apply, revert or write patches for known defects.")
    _add_patch_status_apply_and_revert(patch)
    _add_patch_edit(patch)
    _add_patch_save(patch)


def _add_patch_status_apply_and_revert(commands: Commands) -> None:
    show, change = Command(functions.patch_status), Command(functions.apply_patches)
    status = add_command(commands, "status", show, "Show which patches are applied, needed or in conflict.")
    apply = add_command(commands, "apply", change, "Apply the patches that the installed packages need.")
    revert = add_command(commands, "revert", change, "Remove patches, and restore the original files.")
    revert.set_defaults(revert=True)
    add_dry_run(apply)
    add_dry_run(revert)
    for parser in (status, apply, revert):
        parser.add_argument(
            "ids", nargs="*", metavar="ID", help="The names of the patches. The default is all of them."
        )
        add_catalogs(parser)
        add_environment_options(parser)
        add_output_options(parser)


def _add_patch_edit(commands: Commands) -> None:
    parser = add_command(
        commands,
        "edit",
        Command(functions.edit_patch),
        "Copy a package's original files, so that you can edit them.",
        "Afterwards, `gpuenv patch save` turns your edits into a patch.",
        ["patch edit cupy-cuda12x --into work"],
    )
    parser.add_argument("distribution", metavar="PACKAGE", help="The installed package, as pip names it.")
    add_path(parser, "--into", "DIR", "Put the copy in this new or empty folder.", required=True)
    parser.add_argument(
        "--id", help="Apply this existing patch to the copy, so that you can change the patch."
    )
    add_catalogs(parser)
    add_environment_options(parser)
    add_output_options(parser)


def _add_patch_save(commands: Commands) -> None:
    parser = add_command(
        commands,
        "save",
        Command(functions.save_patch),
        "Save your edits as a patch in a catalog.",
        "If the catalog already has the patch, its changes for other releases are kept.",
        ["patch save work --id my-fix --catalog site"],
    )
    parser.add_argument("folder", type=path, metavar="DIR", help="The copy that `gpuenv patch edit` made.")
    parser.add_argument("--id", required=True, help="The name of the patch.")
    add_path(parser, "--catalog", "CATALOG", "Write the patch to CATALOG/patches/ID.", required=True)
    add_switch(parser, "--replace", "Allow your edits to undo or replace an existing patch of this name.")
    parser.add_argument("--summary", metavar="TEXT", help="One line that describes the defect.")
    parser.add_argument("--symptom", metavar="TEXT", help="The exact error message that the defect causes.")
    add_list(parser, "--upstream", "URL", "A link to the bug report or to the fix.")
    parser.add_argument(
        "--fixed-in", metavar="VERSION", help="The first release that does not need the patch."
    )
    add_dry_run(parser)
    add_output_options(parser)
