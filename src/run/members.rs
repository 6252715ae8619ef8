//! From the tools and groups that a run composes to programs in its sandbox.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ground::Supplier;
use super::order;
use super::resolve::{self, Resolved};
use crate::build::Stage;
use crate::build::compose::{self, Member, Supply};
use crate::build::packages::{Effort, Environment, Order, provider};
use crate::config::spec::ToolSpec;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::memo::Memo;
use crate::origin::Origin;
use crate::tools::{self, Catalog};

/// Members that come from one environment.
#[derive(Serialize, Deserialize)]
struct Party {
    order: Order,
    members: Vec<Member>,
}

pub fn compose(
    supplier: &Supplier,
    resolved: &Resolved,
    own: &Order,
    main: &mut Environment,
) -> Result<()> {
    let asked = &resolved.additions.compose;
    let Some(origin) = asked.iter().map(|spec| spec.origin).max() else {
        return Ok(());
    };
    let names: Vec<_> = asked.iter().map(|spec| spec.value.to_string()).collect();
    let parties = parties(resolved, &names, &main.stage, supplier.builder.dirs)?;
    let mut say = |state: &str| {
        let line = format!("{}, {state}", names.join(","));
        main.lines.push(origin.with(line));
    };
    if parties.is_empty() {
        say("which the image has already");
        return Ok(());
    }
    let environment = |party: &Party| {
        let name = &party.members[0].name;
        let environment = supplier.environment(&party.order);
        environment.context(|| format!("cannot compose {name}"))
    };
    let environments: Vec<_> = parties.iter().map(environment).collect::<Result<_>>()?;
    if !(main.is_complete && environments.iter().all(|one| one.is_complete)) {
        say("not composed yet");
        return Ok(());
    }
    let supplies = parties.iter().zip(&environments);
    let supplies = supplies.map(|(party, environment)| Supply {
        from: &environment.stage,
        default_program: default_program(environment),
        members: &party.members,
    });
    let (supplies, builder): (Vec<_>, _) = (supplies.collect(), &supplier.builder);
    let built = match supplier.effort {
        Effort::Look => builder.find(&compose::product(&main.stage, &supplies)),
        _ => Some(compose::obtain(
            builder,
            &main.stage,
            &own.image,
            &supplies,
        )?),
    };
    match built {
        Some(built) => {
            say(&format!("composed as {}", built.name));
            compose::attach(builder, &mut main.stage, built, &supplies, origin);
        }
        None => say("not composed yet"),
    }
    Ok(())
}

fn default_program(environment: &Environment) -> Option<&str> {
    let config = &environment.image.as_ref()?.config;
    match (&config.entrypoint[..], &config.cmd[..]) {
        ([program], _) | ([], [program, ..]) => Some(program),
        _ => None,
    }
}

/// Memoised, since a group may have a hundred members.
fn parties(resolved: &Resolved, names: &[String], main: &Stage, dirs: &Dirs) -> Result<Vec<Party>> {
    let is_private = names.iter().any(|name| name.contains("://"));
    let version = resolved.catalog_version.filter(|_| !is_private);
    let memo = version
        .map(|version| Memo::new(&dirs.store, "members", &(version, &main.root_part, names)));
    if let Some(parties) = memo.as_ref().and_then(Memo::read) {
        return Ok(parties);
    }
    let mut catalog = Catalog::load(dirs)?;
    if catalog.settings.index_url.is_some() {
        for spec in &resolved.additions.compose {
            // This fetches the index if it is due.
            tools::lookup(dirs, Some(&spec.value.name), resolved.images.offline)?;
        }
        catalog = Catalog::load(dirs)?;
    }
    let mut parties = Vec::<Party>::new();
    for (spec, group) in expand(resolved, &catalog)? {
        let (order, member) = member(&spec, &catalog, dirs).context(|| match &group {
            Some(group) => format!("cannot compose {spec} of the group {group}"),
            None => format!("cannot compose {spec}"),
        })?;
        let is_there =
            main.root_part.is_some() && compose::find_program(main, &spec.name).is_some();
        if is_there && !member.comes_first {
            continue;
        }
        match parties.iter_mut().find(|party| party.order == order) {
            Some(party) => party.members.push(member),
            None => parties.push(Party {
                order,
                members: vec![member],
            }),
        }
    }
    memo.inspect(|memo| memo.write(&parties));
    Ok(parties)
}

/// Each tool once, with the group that brought it. The last to name a version has its way.
fn expand(resolved: &Resolved, catalog: &Catalog) -> Result<Vec<(ToolSpec, Option<String>)>> {
    let groups = catalog.groups();
    let mut all = Vec::<(ToolSpec, _)>::new();
    let mut add = |spec: &ToolSpec, group| match all.iter_mut().find(|one| one.0.name == spec.name)
    {
        Some(earlier) if is_exact(spec) => *earlier = (spec.clone(), group),
        Some(_) => {}
        None => all.push((spec.clone(), group)),
    };
    for spec in resolved.additions.compose.iter().map(|spec| &spec.value) {
        let (name, Some(members)) = (&spec.name, groups.get(&*spec.name)) else {
            add(spec, None);
            continue;
        };
        if is_exact(spec) {
            return Err(Error::new(format!(
                "cannot compose {spec}: a group takes neither a version nor packages"
            )));
        }
        for member in members.iter().map(|member| &member.0) {
            // A group may have the name of its chief tool.
            let is_chief = member.name == *name && catalog.define(name)?.is_known();
            if groups.contains_key(&*member.name) && !is_chief {
                return Err(Error::new(format!(
                    "cannot compose the group {name}: its member {member} is a group too"
                ))
                .hint("list that group's tools, or name both groups after -e"));
            }
            add(member, Some(name.clone()));
        }
    }
    Ok(all)
}

fn is_exact(spec: &ToolSpec) -> bool {
    spec.version.is_some() || !spec.packages.is_empty()
}

fn member(spec: &ToolSpec, catalog: &Catalog, dirs: &Dirs) -> Result<(Order, Member)> {
    if spec.is_path() {
        return Err(Error::new("a tool to compose is named without a path"));
    }
    let resolved = resolve::member(spec, catalog, dirs)?;
    let tool = order::Tool {
        name: &spec.name,
        image: &resolved.image,
        command: resolved.command.as_ref(),
        additions: &resolved.additions,
    };
    if tool.command.is_some_and(|command| command.value.len() > 1) {
        return Err(Error::new(
            "its command has arguments, and only a program can be composed",
        ));
    }
    let mut order = order::of(&tool, Path::new("/"))?;
    for part in &mut order.wanted {
        if provider::folder(part.provider).is_some() {
            return Err(Error::new(format!(
                "its {} packages are not compiled programs",
                part.provider
            ))
            .hint("install them for the tool that you run instead"));
        }
        part.origin = Origin::Default;
    }
    let member = Member {
        name: spec.name.clone(),
        program: tool.program().map(String::from),
        paths: resolved.additions.compose_paths.clone(),
        comes_first: is_exact(spec),
    };
    Ok((order, member))
}
