# Installs the arguments and /boks/input/Gemfile into GEM_HOME.
require "fileutils"
begin
  require "bundler"
  require "bundler/friendly_errors"
  require "bundler/cli"
rescue LoadError
  exit 86
end

# Bundler writes a mirror's credentials into its lock, so that stays out of the result.
FileUtils.cp_r("/boks/input/.", ".") if File.directory?("/boks/input")
sources = Gem.sources.map(&:to_s)
if File.exist?("Gemfile")
  has_mirror = sources.grep(%r{//rubygems\.org\b}).empty?
  Bundler.settings.set_local("mirror.https://rubygems.org", sources.first) if has_mirror
else
  File.write("Gemfile", sources.map { |source| "source #{source.inspect}\n" }.join)
end
File.open("Gemfile", "a") do |gemfile|
  ARGV.each do |wanted|
    name, versions = wanted.match(/\A([\w.-]*)[:@]?(.*)\z/m).captures
    gemfile.puts("", "gem #{[name, *versions.split(",")].map(&:inspect).join(", ")}")
  end
end
if (lock = ["recorded", "Gemfile.lock"].find { |name| File.exist?(name) })
  # Otherwise Bundler would fetch that version of itself and start over.
  File.write("Gemfile.lock", File.read(lock).sub(/^BUNDLED WITH\n.*\n?/, ""))
end

begin
  Bundler.with_friendly_errors { Bundler::CLI.start(["install"], debug: true) }
rescue SystemExit => ending
  exit 1 unless ending.success?
end
File.write("#{ENV.fetch("GEM_HOME")}/versions", File.read("Gemfile.lock").gsub(%r{(https?://)[^/\s]*@}, '\1'))
