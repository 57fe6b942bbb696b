//! Finds a function's code: reads and checks Starlark, and keeps paths inside the package.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{build, pod};
use crate::report::{Fault, Faults};
use crate::source::{Host, ScriptFault, Source, Span};
use crate::template::placeholder::has_placeholder;
use crate::tree::{Data, Value};
use crate::workload::{self, Code, Handler, Process, ProcessMode, Workload};

const STARLARK: &str = "starlark";

#[derive(Clone)]
struct Script {
    file: String,
    source: Value,
    is_sound: bool,
}

/// Reads and checks each script once, however many functions use it.
pub(crate) struct Scripts<'a> {
    host: &'a mut dyn Host,
    by_site: HashMap<Span, Option<Script>>,
    files: HashMap<PathBuf, Result<Arc<Source>, String>>,
    checked: HashMap<Arc<str>, Vec<ScriptFault>>,
}

impl<'a> Scripts<'a> {
    pub(crate) fn new(host: &'a mut dyn Host) -> Self {
        Self { host, by_site: HashMap::new(), files: HashMap::new(), checked: HashMap::new() }
    }

    pub(crate) fn host(&mut self) -> &mut dyn Host {
        self.host
    }

    pub(crate) fn check_template(&mut self, spec: &Value, faults: &mut Faults) {
        refuse_placeholders(spec, faults);
        let is_script =
            |handler: &&Value| handler.text_at("lang") == Some(STARLARK) && !self.host.is_remote();
        if let Some(handler) = spec.get("handler").filter(is_script) {
            self.script(handler, faults);
        }
    }

    /// A template that has been checked, with the script that it names in place of its path.
    pub(crate) fn inline(&self, template: &Value) -> Value {
        ["spec.functionSpec.handler", "spec.handler"].into_iter().fold(template.clone(), |template, place| {
            let site = template.at(place).and_then(|handler| handler.get("path"));
            let Some(Some(script)) = site.and_then(|site| self.by_site.get(&site.span)) else {
                return template;
            };
            template
                .with(&format!("{place}.path"), None)
                .with(&format!("{place}.source"), Some(script.source.clone()))
        })
    }

    /// Gives the workload its handler or process. Returns the spec with Starlark inlined, and with any other
    /// handler's path starting at the package's folder.
    pub(crate) fn attach(
        &mut self,
        name: &Value,
        spec: &Value,
        workload: &mut Workload,
        faults: &mut Faults,
    ) -> Value {
        refuse_placeholders(spec, faults);
        check_choice(name, spec, faults);
        let spec = &if self.host.is_remote() { admit(spec, faults) } else { spec.clone() };
        workload.directory = spec.at("build.srcRepo.url").map(|url| url.span.source.folder.clone());
        if let Some(process) = spec.get("process") {
            if let Some(process) = lower_process(process, faults) {
                workload.code = Code::Process(process);
            }
            workload.directory = process.get("command").map(|command| command.span.source.folder.clone());
        }
        let Some(handler) = spec.get("handler") else { return spec.clone() };
        let Some(lang) = handler.get("lang").filter(|lang| !lang.is_invalid()) else { return spec.clone() };
        let (path, source) = (handler.get("path"), handler.get("source"));
        workload.directory = path.or(source).map(|site| site.span.source.folder.clone());

        match (lang.text().unwrap_or_default(), path, source) {
            (_, None, None) => faults.add(Fault::error(handler, "a handler needs `path` or `source`")),
            (_, Some(path), Some(source)) if !path.is_invalid() && !source.is_invalid() => {
                let fault = Fault::error(path, "a handler has `path` or `source`, not both")
                    .label(source, "the source");
                faults.add(fault.help("remove one; `{$patch: delete}` removes a template's"));
            }
            (STARLARK, ..) => {
                if let Some(Script { file, source, .. }) = self.script(handler, faults) {
                    let text = source.text().unwrap_or_default().into();
                    workload.code = Code::Starlark(workload::Script { file, source: text });
                    return spec.with("handler.path", None).with("handler.source", Some(source));
                }
            }
            (other, None, Some(_)) => {
                let fault = Fault::error(lang, format!("only Starlark can be inline, not `{other}`"));
                faults.add(
                    fault.help("put the code in a folder, and give its `path`").suggest(other, [STARLARK]),
                );
            }
            (other, Some(site), _) => {
                if let Some((path, _)) = self.locate(site, faults) {
                    let rebased = from_root(site, &path);
                    workload.code =
                        Code::Source(Handler { lang: other.into(), path, ..Handler::default() }.into());
                    return spec.with("handler.path", Some(rebased));
                }
            }
        }
        spec.clone()
    }

    /// Where a path in the package leads, and whether that is a folder.
    pub(crate) fn locate(&mut self, site: &Value, faults: &mut Faults) -> Option<(PathBuf, bool)> {
        let (written, source) = (site.text().filter(|_| site.fills.is_none())?, &site.span.source);
        let Some(path) = source.reach(written) else {
            let fault = Fault::error(site, format!("`{written}` is outside the package"));
            faults
                .add(fault.help(
                    "use a relative path, and name a folder that holds both files on the command line",
                ));
            return None;
        };
        let is_folder = self.host.is_folder(&path, &source.root);
        Some((path, is_folder.map_err(|reason| faults.add(Fault::error(site, reason))).ok()?))
    }

    fn script(&mut self, handler: &Value, faults: &mut Faults) -> Option<Script> {
        let (path, source) = (handler.get("path"), handler.get("source"));
        let site = source.or(path).filter(|site| !site.is_invalid() && site.fills.is_none())?;
        if !self.by_site.contains_key(&site.span) {
            let script = match source {
                Some(source) => {
                    Some(self.check(format!("{} (inline)", site.span.source.name), source.clone(), faults))
                }
                None => self.read_script(site, faults),
            };
            self.by_site.insert(site.span.clone(), script);
        }
        let script = self.by_site.get(&site.span)?.clone();
        if script.as_ref().is_none_or(|script| !script.is_sound) {
            faults.fail();
        }
        script
    }

    /// The file that a path in the package names.
    pub(crate) fn file(&mut self, site: &Value, faults: &mut Faults) -> Option<Arc<Source>> {
        let (path, _) = self.locate(site, faults)?;
        self.read(site, path, faults)
    }

    fn read(&mut self, site: &Value, path: PathBuf, faults: &mut Faults) -> Option<Arc<Source>> {
        let file = self.files.entry(path).or_insert_with_key(|path| {
            let file = self.host.read(path, &site.span.source.root)?;
            // As YAML does to an inline script.
            Ok(Arc::new(Source { text: file.text.replace("\r\n", "\n").replace('\r', "\n"), ..file }))
        });
        file.clone().map_err(|reason| faults.add(Fault::error(site, reason))).ok()
    }

    fn read_script(&mut self, site: &Value, faults: &mut Faults) -> Option<Script> {
        let (path, is_folder) = self.locate(site, faults)?;
        let file = self.read(site, if is_folder { path.join("handler.star") } else { path }, faults)?;
        let source = Value::new(Data::Text(file.text.as_str().into()), Span::new(&file, 0..file.text.len()));
        Some(self.check(file.name.clone(), source, faults))
    }

    fn check(&mut self, file: String, source: Value, faults: &mut Faults) -> Script {
        let text = source.shared_text().cloned().unwrap_or_default();
        let found = self.checked.entry(text).or_insert_with_key(|text| self.host.check_starlark(text));
        for fault in &*found {
            faults.add(place(fault, &source));
        }
        Script { file, source, is_sound: found.is_empty() }
    }
}

/// Points into the file or YAML block that holds the script; failing that, at the whole string.
fn place(fault: &ScriptFault, source: &Value) -> Fault {
    let script = source.text().unwrap_or_default();
    let placed = fault.range.clone().map(|range| {
        let start = script.floor_char_boundary(range.start.min(script.trim_end().len()));
        let line_start = script[..start].rfind('\n').map_or(0, |at| at + 1);
        let line = script[line_start..].lines().next().unwrap_or_default();
        let number = script[..start].matches('\n').count();

        let written = source.span.text();
        let is_file = written == script;
        let mut lines = written.split_inclusive('\n');
        let skipped: usize = lines.by_ref().take(number + usize::from(!is_file)).map(str::len).sum();
        let is_block = is_file || written.starts_with('|');
        let indent = lines.next().and_then(|text| text.trim_end_matches(['\r', '\n']).strip_suffix(line));
        let Some(indent) = indent.filter(|_| is_block) else {
            return Fault::error(source, format!("line {} of the script: {}", number + 1, fault.message));
        };
        let at = source.span.range().start + skipped + indent.len() + (start - line_start);
        Fault::error(&Span::new(&source.span.source, at..at + range.len()), &fault.message)
            .within(&source.span)
    });
    let placed = placed.unwrap_or_else(|| Fault::error(source, &fault.message));
    if let Some(help) = &fault.help { placed.help(help) } else { placed }
}

fn from_root(site: &Value, path: &Path) -> Value {
    let source = &site.span.source;
    match path.strip_prefix(&source.root) {
        Ok(relative) if source.folder != source.root => site.to_text(&format!("./{}", relative.display())),
        _ => site.clone(),
    }
}

/// Whoever gives a parameter must not get to choose what runs.
fn refuse_placeholders(spec: &Value, faults: &mut Faults) {
    let command = spec.at("process.command");
    let sites = [
        spec.at("handler.path"),
        spec.at("handler.source"),
        command.and_then(|command| command.items().first()).or(command),
        pod::variable(spec, "fprocess"),
        pod::variable(spec, "function_process"),
    ];
    for site in sites.into_iter().flatten().filter(|site| site.fills.is_some()) {
        let fault = Fault::error(&site.span, "a parameter cannot choose the code that runs");
        faults.add(fault.help("code reads parameters from `ctx.params`, or as JSON from `$FUNI_PARAMS`"));
    }
}

/// Leaves only the code that needs no file and no program of the machine that serves it.
fn admit(spec: &Value, faults: &mut Faults) -> Value {
    for code in local_programs(spec).filter(|code| !code.is_invalid()) {
        let fault = Fault::error(code, "only `image`, `build` and inline Starlark can be deployed");
        faults.add(fault.help("`funi resolve` inlines Starlark files; other code needs an image"));
    }
    if let Some(url) = spec.at("build.srcRepo.url").filter(|url| is_local_repository(url)) {
        faults.add(Fault::error(
            url,
            "only a repository on a network can be deployed: https, http, ssh or git",
        ));
    }
    let handler = spec.get("handler").filter(|handler| spec.lacks("image") && is_inline(handler));
    spec.with("process", None).with("handler", handler.cloned())
}

/// Whether [`admit`] would refuse a template's code, whatever its parameters are.
pub(crate) fn needs_this_machine(spec: &Value) -> bool {
    let fixed_url = spec.at("build.srcRepo.url").filter(|url| !url.text().is_some_and(has_placeholder));
    local_programs(spec).next().is_some() || fixed_url.is_some_and(is_local_repository)
}

fn local_programs(spec: &Value) -> impl Iterator<Item = &Value> {
    let handler = spec.get("handler").filter(|handler| spec.lacks("image") && !is_inline(handler));
    spec.get("process").into_iter().chain(handler)
}

fn is_inline(handler: &Value) -> bool {
    handler.get("path").is_none() && handler.text_at("lang") == Some(STARLARK)
}

fn is_local_repository(url: &Value) -> bool {
    url.text().is_some_and(|url| !url.is_empty() && !build::is_remote_repository(url))
}

fn check_choice(name: &Value, spec: &Value, faults: &mut Faults) {
    let valid = |key| spec.get(key).filter(|value| !value.is_invalid());
    if let Some((handler, process)) = valid("handler").zip(valid("process")) {
        let fault = Fault::error(process, "a function has `handler` or `process`, not both")
            .label(handler, "the handler");
        faults.add(fault.help("remove one; `{$patch: delete}` removes a template's"));
    }
    if let Some(build) = valid("build").filter(|_| spec.lacks("image")) {
        faults.add(Fault::error(build, "a build needs `image`, the name to push its result to"));
    } else if ["handler", "process", "image"].iter().all(|key| spec.lacks(key)) {
        let fault = Fault::error(name, "there is no code to run");
        faults.add(
            fault.help("give `handler`, `process` or `image`, or a `functionRef` to a template that does"),
        );
    }
}

fn lower_process(process: &Value, faults: &mut Faults) -> Option<Process> {
    let command = process.get("command").filter(|command| command.is_list())?;
    if command.items().first().is_none_or(|program| program.text() == Some("")) {
        faults.add(Fault::error(command, "a command starts with the program to run"));
    }
    let mode = match process.text_at("mode") {
        Some("streaming") => ProcessMode::Streaming,
        Some("serializing") => ProcessMode::Serializing,
        _ => ProcessMode::Http,
    };
    Some(Process { command: process.strings_at("command"), mode })
}
